// A kernel writes pinned memory through a pointer in a structure. With `clock`, what it writes differs in every run. With
// `thread`, it leaves the memory alone, and another thread writes it while the kernel runs.
#include <atomic>
#include <cstring>
#include <thread>

#include "support.h"

#ifndef FACTOR
#  define FACTOR 2
#endif

struct Output { int *values, count; };

extern "C" __global__ void scale(Output output, const int *x) {
  if (FACTOR != 0 && I < output.count) output.values[I] = FACTOR * x[I];
}

__global__ void stamp(Output output) { output.values[I] = clock64(); }

__global__ void dawdle(Output output, int *x) {
  for (long long start = clock64(); clock64() - start < 20000000;) {}
  x[0] += output.count;
}

int main(int argc, char **argv) {
  int *x = filled(7);
  Output output{pinned(), N};
  set(output.values, 0);
  if (argc == 1) {
    scale<<<ALL>>>(output, x);
  } else if (!strcmp(argv[1], "clock")) {
    stamp<<<ALL>>>(output);
  } else {
    std::atomic<bool> is_over{false};
    std::thread writer([&] {
      while (!is_over) ++*(volatile int *)output.values;
    });
    for (int i = 0; i < 3; i++) dawdle<<<1, 1>>>({output.values, 0}, x);
    OK(cudaDeviceSynchronize());
    is_over = true;
    writer.join();
  }
  OK(cudaDeviceSynchronize());
  EXPECT(holds(x, 7) && (argc > 1 || output.values[N - 1] == 14));
}
