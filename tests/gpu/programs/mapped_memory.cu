// Kernels read and write pinned memory, with no copy at all. The host writes one part of a buffer while kernels
// may still be at work on another, and changes only a little of its 8 MiB.
#include "support.h"

int main() {
  constexpr int WORDS = 2 << 20;
  int *host;
  OK(cudaHostAlloc((void **)&host, WORDS * sizeof(int), 0));
  srand(1);
  for (int i = 0; i < WORDS; i++) host[i] = rand();
  set(host, 0);
  for (int round = 1; round <= 8; round++) {
    set(host + round * N, round);
    add_from<<<ALL>>>(host, host + round * N);
  }
  OK(cudaDeviceSynchronize());
  EXPECT(host[N - 1] == 36);
  OK(cudaFreeHost(host));
}
