// Work from a thread's destructors, and from an exit handler that runs after the main thread's.
#include "support.h"

#include <thread>

static void work() {
  int *x = filled(1);
  cudaStream_t side = stream();
  // HIP's `<<<>>>` writes to a thread's own storage, which has been freed by then.
  int by = 1;
  void *arguments[] = {&x, &by};
  OK(cudaLaunchKernel((void *)add, ALL, arguments, 0, side));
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
