// Six copies to pinned memory. The program learns in a different way that each has ended, and at once
// writes over it, so a hash that is taken too early or too late is wrong.
#include "support.h"

int main() {
  int *x = filled(0), *other = filled(0), *host = pinned(), scratch = 0;
  cudaStream_t first, second = stream();
  OK(cudaStreamCreate(&first));
  for (int way = 0; way < 6; way++) {
    add_slowly<<<ALL, 0, first>>>(x, 1);
    OK(cudaMemcpyAsync(host, x, BYTES, cudaMemcpyDeviceToHost, first));
    cudaEvent_t done = event_after(first);
    if (way == 0) OK(cudaStreamSynchronize(first));
    if (way == 1) OK(cudaEventSynchronize(done));
    if (way == 2) while (cudaStreamQuery(first) == cudaErrorNotReady) {}
    if (way == 3) OK(cudaDeviceSynchronize());
    if (way == 4) {
      OK(cudaStreamWaitEvent(second, done, 0));
      OK(cudaStreamSynchronize(second));
    }
    // The default stream waits for the first, and this copy is a seventh check.
    if (way == 5) OK(cudaMemcpy(&scratch, other, sizeof scratch, cudaMemcpyDeviceToHost));
    EXPECT(host[0] == way + 1 && host[N - 1] == way + 1);
    for (int i = 0; i < N; i++) host[i] = -1;
  }
}
