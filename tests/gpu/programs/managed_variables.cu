// __managed__ variables, which the host and kernels write in turn, with no copy. The second half is in a range.
#include "support.h"

__managed__ int values[N], step = 5;
__global__ void advance() { values[I] += step; }

int main() {
  set(values, 1);
  advance<<<ALL>>>();
  OK(cudaDeviceSynchronize());
  EXPECT(values[9] == 6);

  push_range("second");
  int *x = filled(0);
  step = 0;
  advance<<<ALL>>>();
  OK(cudaDeviceSynchronize());
  step = 2;
  advance<<<ALL>>>();
  OK(cudaMemcpy(x, values, BYTES, cudaMemcpyDefault));
  EXPECT(holds(x, 8));
  values[0] = -1;
  pop_range();
  OK(cudaDeviceSynchronize());
}
