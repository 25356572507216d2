// A callback changes what its stream has copied to the host, before the stream copies it back.
#include "support.h"

int main() {
  int *host = pinned(), *x = filled(1);
  cudaStream_t side = stream();
  for (int round = 0; round < 3; round++) {
    add<<<ALL, 0, side>>>(x, 1);
    OK(cudaMemcpyAsync(host, x, BYTES, cudaMemcpyDeviceToHost, side));
    auto doubling = [](cudaStream_t, cudaError_t, void *host) { set((int *)host, *(int *)host * 2); };
    OK(cudaStreamAddCallback(side, doubling, host, 0));
    OK(cudaMemcpyAsync(x, host, BYTES, cudaMemcpyHostToDevice, side));
  }
  OK(cudaStreamSynchronize(side));
  EXPECT(holds(x, 22));
}
