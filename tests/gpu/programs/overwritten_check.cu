// Two copies to one buffer with no wait between them. Only the second can be checked.
#include "support.h"

int main() {
  int *x = filled(0), *host = pinned();
  for (int round = 0; round < 2; round++) {
    add_slowly<<<ALL>>>(x, 1);
    OK(cudaMemcpyAsync(host, x, BYTES, cudaMemcpyDeviceToHost));
  }
  OK(cudaDeviceSynchronize());
  EXPECT(host[0] == 2);
}
