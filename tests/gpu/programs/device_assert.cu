// Three launches and a check, and then a launch that fails an assert.
#include <cassert>

#include "support.h"

__global__ void put(int *x, int value) {
  assert(value >= 0);
  x[0] = value;
}

int main() {
  int *x = filled(3);
  for (int value = 1; value <= 3; value++) put<<<1, 1>>>(x, value);
  EXPECT(holds(x, 3));
  put<<<1, 1>>>(x, -1);
  OK(cudaDeviceSynchronize());
}
