// The host reads the address of a device function, and passes it to a kernel.
#include "support.h"

__device__ __noinline__ int negate(int value) { return -value; }
__device__ int (*chosen)(int) = negate;
__global__ void apply(int *x, int (*function)(int)) { x[I] = function(x[I]); }

int main() {
  int *x = filled(3), (*function)(int);
  OK(cudaMemcpyFromSymbol(&function, chosen, sizeof function));
  apply<<<ALL>>>(x, function);
  EXPECT(holds(x, -3));
}
