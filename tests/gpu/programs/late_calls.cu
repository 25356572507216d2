// Work from a thread's destructors, and from an exit handler that runs after the main thread's.
#include "support.h"

#include <thread>

static void work() {
  int *x = filled(1);
  cudaStream_t side = stream();
  add<<<ALL, 0, side>>>(x, 1);
  OK(cudaEventSynchronize(event_after(side)));
  EXPECT(holds(x, 2));
  OK(cudaStreamDestroy(side));
  OK(cudaFree(x));
}

struct Late { ~Late() { work(); } };

int main() {
  work();
  atexit(work);
  std::thread([] {
    thread_local Late late;
    OK(cudaFree(filled(0)));
  }).join();
}
