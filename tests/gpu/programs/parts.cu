// Three streams. In each of five rounds the first makes a value, the second takes it and is checked, and the
// third does work that neither needs. So launches 1, 4, 7... are the first's.
#include "support.h"

int main() {
  int *made[5], *sum = filled(0), *apart = filled(0), host[N];
  for (int *&x : made) x = filled(0);
  cudaStream_t first = stream(), second = stream(), third = stream();
  for (int round = 0; round < 5; round++) {
    add<<<ALL, 0, first>>>(made[round], round + 1);
    OK(cudaStreamWaitEvent(second, event_after(first), 0));
    add_from<<<ALL, 0, second>>>(sum, made[round]);
    OK(cudaMemcpyAsync(host, sum, BYTES, cudaMemcpyDeviceToHost, second));
    OK(cudaStreamSynchronize(second));
    EXPECT(host[0] == (round + 1) * (round + 2) / 2);
    add<<<ALL, 0, third>>>(apart, 1);
  }
  OK(cudaStreamSynchronize(third));
  EXPECT(holds(apart, 5));
}
