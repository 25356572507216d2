// One thread waits for an event while another records it again, in a stream that is idle.
#include "support.h"

#include <unistd.h>

#include <thread>

__global__ void twice(int *x) { x[I] *= 2; }

int main() {
  int *x = filled(1);
  cudaStream_t busy = stream(), idle = stream();
  twice<<<ALL, 0, busy>>>(x);
  for (int round = 0; round < 20; round++) add_slowly<<<ALL, 0, busy>>>(x, 1);
  cudaEvent_t done = event_after(busy);
  std::thread other([=] {
    usleep(150000);
    OK(cudaEventRecord(done, idle));
  });
  OK(cudaEventSynchronize(done));
  other.join();
  twice<<<ALL, 0, idle>>>(x);
  OK(cudaDeviceSynchronize());
  EXPECT(holds(x, 44));
}
