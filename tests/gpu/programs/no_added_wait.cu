// A kernel waits for one that is launched after a copy and an allocation. If recording makes either of
// those wait, the first kernel gives up after about two seconds.
#include "support.h"

__global__ void relay(volatile int *x, bool waits) {
  if (!waits) { x[0] = 5; return; }
  for (long long start = clock64(); x[0] == 0 && clock64() - start < 4000000000LL;) {}
  x[1] = x[0] * 1000;
}

int main() {
  int *x = filled(0), *host = pinned(), *unused;
  cudaStream_t first = stream(), second = stream();
  relay<<<1, 1, 0, first>>>(x, true);
  OK(cudaMemcpyAsync(host, x, BYTES, cudaMemcpyDeviceToHost, first));
  OK(cudaMalloc(&unused, BYTES));
  relay<<<1, 1, 0, second>>>(x, false);
  OK(cudaStreamSynchronize(first));
  EXPECT(host[1] == 5000);
}
