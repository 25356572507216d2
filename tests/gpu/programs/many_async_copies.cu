// A kernel and a copy to pinned memory, again and again, with no wait until the end.
#include "support.h"

__global__ void count_up(int *x) { x[0]++; }

int main() {
  int *x = filled(0), *host = pinned();
  cudaStream_t side = stream();
  for (int i = 0; i < N; i++) {
    count_up<<<1, 1, 0, side>>>(x);
    OK(cudaMemcpyAsync(host + i, x, sizeof(int), cudaMemcpyDeviceToHost, side));
  }
  OK(cudaStreamSynchronize(side));
  for (int i = 0; i < N; i++) EXPECT(host[i] == i + 1);
}
