// Memory that one stream frees in its order, and another then allocates while the first is still using it.
// Only the pool orders the two. The last free of each round is a plain one.
#include "support.h"

__global__ void set(int *x, int value) { x[I] = value; }
__global__ void accumulate(int *total, const int *x) { total[I] += x[I]; }

int main() {
  cudaStream_t first = stream(), second = stream();
  for (int round = 1; round <= 4; round++) {
    int *slow_total = filled(0), *quick_total = filled(0), *old, *reused;
    OK(cudaMallocAsync((void **)&old, BYTES * round, first));
    set<<<ALL, 0, first>>>(old, 1);
    add_slowly<<<ALL, 0, first>>>(old, 2);
    accumulate<<<ALL, 0, first>>>(slow_total, old);
    OK(cudaFreeAsync(old, first));

    OK(cudaMallocAsync((void **)&reused, BYTES, second));
    set<<<ALL, 0, second>>>(reused, 50);
    accumulate<<<ALL, 0, second>>>(quick_total, reused);
    OK(cudaDeviceSynchronize());
    EXPECT(holds(slow_total, 3) && holds(quick_total, 50));
    printf("reused=%d\n", reused == old);
    OK(cudaFree(reused));
  }
}
