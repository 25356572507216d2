// Four threads launch 150 kernels each, side by side, for a window to cut through.
#include <thread>

#include "support.h"

__global__ void count_up(int *x) { x[0]++; }

int main() {
  int *counts[4];
  cudaStream_t streams[4];
  for (int i = 0; i < 4; i++) {
    counts[i] = filled(0), streams[i] = stream();
    count_up<<<1, 1, 0, streams[i]>>>(counts[i]);
  }
  OK(cudaDeviceSynchronize());
  std::vector<std::thread> threads;
  for (int i = 0; i < 4; i++) {
    threads.emplace_back([&, i] {
      for (int launch = 0; launch < 150; launch++) count_up<<<1, 1, 0, streams[i]>>>(counts[i]);
    });
  }
  for (auto &thread : threads) thread.join();
  OK(cudaDeviceSynchronize());
}
