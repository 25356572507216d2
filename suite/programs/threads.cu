// Eight threads, each of which launches 100 kernels into its own default stream.
#include "support.h"

#include <thread>

int main() {
  std::vector<std::thread> threads;
  for (int by = 1; by <= 8; by++) threads.emplace_back([by] {
    int *x = filled(0);
    for (int round = 0; round < 100; round++) add<<<ALL, 0, cudaStreamPerThread>>>(x, by);
    OK(cudaStreamSynchronize(cudaStreamPerThread));
    EXPECT(holds(x, 100 * by));
    OK(cudaFree(x));
  });
  for (auto &thread : threads) thread.join();
}
