// A context that ends with memory still allocated, and another that takes its addresses.
#include "support.h"

int main() {
  for (int round = 1; round <= 2; round++) {
    int *x = filled(round);
    pinned();
    add<<<ALL, 0, stream()>>>(x, 1);
    OK(cudaDeviceSynchronize());
    EXPECT(holds(x, round + 1));
    OK(cudaDeviceReset());
  }
}
