// A stream waits for a word that another stream writes later, and then for one that the host writes.
#include "support.h"

#ifdef __HIP__
#define WAIT(stream, word, value) cudaStreamWaitValue32(stream, word, value, 0, ~0u)
#define WRITE(stream, word, value) cudaStreamWriteValue32(stream, word, value, 0)
#else
#define WAIT(stream, word, value) DRIVER(cuStreamWaitValue32)(stream, (CUdeviceptr)word, value, 0)
#define WRITE(stream, word, value) DRIVER(cuStreamWriteValue32)(stream, (CUdeviceptr)word, value, 0)
#endif

int main() {
  int *made = filled(0), *used = filled(0), *flag = filled(0), *from_host = pinned();
  cudaStream_t consumer = stream(), producer = stream();
  set(from_host, 0);
  // Loading a kernel can wait for the whole GPU.
  add<<<ALL, 0, producer>>>(made, 1);
  add_from<<<ALL, 0, consumer>>>(used, flag);
  OK(cudaDeviceSynchronize());

  OK(WAIT(consumer, flag, 3));
  add_from<<<ALL, 0, consumer>>>(used, made);
  add<<<ALL, 0, producer>>>(made, 6);
  OK(WRITE(producer, flag, 3));
  OK(WAIT(consumer, from_host, 1));
  add<<<ALL, 0, consumer>>>(used, 10);
  *(volatile int *)from_host = 1;
  OK(cudaStreamSynchronize(consumer));
  EXPECT(holds(used, 17));
}
