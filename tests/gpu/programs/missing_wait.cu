// One stream reads what another wrote, and only a pause keeps them in order. Any argument adds the wait.
#include <unistd.h>

#include "support.h"

int main(int argc, char **argv) {
  int *made = filled(0), *used = filled(0);
  cudaStream_t producer = stream(), consumer = stream();
  add_slowly<<<ALL, 0, producer>>>(made, 7);
  cudaEvent_t ready = event_after(producer);
  usleep(500000);
  if (argc > 1) OK(cudaStreamWaitEvent(consumer, ready, 0));
  add_from<<<ALL, 0, consumer>>>(used, made);
  OK(cudaDeviceSynchronize());
  EXPECT(holds(used, 7));
}
