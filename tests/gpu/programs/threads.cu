// Eight threads, each of which launches 100 kernels into its own default stream.
#include "support.h"

#include <pthread.h>

#include <thread>

int main() {
  // A thread's stream ends with it, and ROCm 6.3 can then read it while it serves another thread's copy.
  static pthread_barrier_t all_done;
  pthread_barrier_init(&all_done, nullptr, 8);
  std::vector<std::thread> threads;
  for (int by = 1; by <= 8; by++) threads.emplace_back([by] {
    int *x = filled(0);
    for (int round = 0; round < 100; round++) add<<<ALL, 0, cudaStreamPerThread>>>(x, by);
    OK(cudaStreamSynchronize(cudaStreamPerThread));
    EXPECT(holds(x, 100 * by));
    OK(cudaFree(x));
    pthread_barrier_wait(&all_done);
  });
  for (auto &thread : threads) thread.join();
}
