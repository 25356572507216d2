// Streams that are ordered by an event, by the host, and by the default stream. Handles get reused.
#include "support.h"

__global__ void twice(int *x) { x[I] *= 2; }

int main() {
  int *x = filled(1), expected = 1;
  for (int way = 0; way < 6; way++, expected = (expected + 3) * 2) {
    cudaStream_t first = stream(), second = stream(), blocking;
    OK(cudaStreamCreate(&blocking));
    add_slowly<<<ALL, 0, way == 5 ? blocking : first>>>(x, 3);
    cudaEvent_t done = event_after(first);
    if (way == 0) OK(cudaStreamWaitEvent(second, done, 0));
    if (way == 1) OK(cudaEventSynchronize(done));
    if (way == 2) OK(cudaStreamSynchronize(first));
    if (way == 3) while (cudaEventQuery(done) == cudaErrorNotReady) {}
    if (way == 4) OK(cudaDeviceSynchronize());
    twice<<<ALL, 0, way == 5 ? nullptr : second>>>(x);
    OK(cudaEventDestroy(done));
    OK(cudaDeviceSynchronize());
    for (cudaStream_t used : {first, second, blocking}) OK(cudaStreamDestroy(used));
  }
  EXPECT(holds(x, expected));
}
