// A kernel with a copy behind it waits for another stream, which first uploads more than a replay can hold
// at once. If the replay waits for that copy, the kernel gives up after about ten seconds.
#include "support.h"

__global__ void relay(volatile int *x, bool waits) {
  if (!waits) { x[0] = 5; return; }
  for (long long start = clock64(); x[0] == 0 && clock64() - start < 20000000000LL;) {}
  x[1] = x[0] * 1000;
}

int main() {
  constexpr size_t LARGE = 100 << 20;
  int *x = filled(0), *host = pinned(), *source, *target;
  OK(cudaHostAlloc((void **)&source, LARGE, 0));
  OK(cudaMalloc(&target, LARGE));
  cudaStream_t first = stream(), second = stream();
  relay<<<1, 1, 0, first>>>(x, true);
  OK(cudaMemcpyAsync(host, x, BYTES, cudaMemcpyDeviceToHost, first));
  OK(cudaMemcpyAsync(target, source, LARGE, cudaMemcpyHostToDevice, second));
  relay<<<1, 1, 0, second>>>(x, false);
  OK(cudaStreamSynchronize(first));
  EXPECT(host[1] == 5000);
}
