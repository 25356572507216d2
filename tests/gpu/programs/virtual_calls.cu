// An object that a kernel makes holds the address of its module's table of functions, and goes to the host and back.
#include <new>

#include "support.h"

struct Change { __device__ virtual int of(int value) const = 0; };
struct Doubling : Change { __device__ int of(int value) const override { return 2 * value; } };

__global__ void make(void *place) { new (place) Doubling; }
__global__ void apply(int *x, const Change *change) { x[I] = change->of(x[I]); }

int main() {
  int *x = filled(3), *first = filled(0), *second = filled(0);
  char bytes[sizeof(Doubling)];
  make<<<1, 1>>>(first);
  OK(cudaMemcpy(bytes, first, sizeof bytes, cudaMemcpyDeviceToHost));
  OK(cudaMemcpy(second, bytes, sizeof bytes, cudaMemcpyHostToDevice));
  apply<<<ALL>>>(x, (Change *)second);
  EXPECT(holds(x, 6));
}
