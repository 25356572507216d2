// Memory that one stream frees in its order, and another then allocates while the first is still using it.
// Only the pool, which has room for no more, orders the two. The last free of each round is a plain one.
#include "support.h"

__global__ void assign(int *x, int value) { x[I] = value; }
__global__ void accumulate(int *total, const int *x) { total[I] += x[I]; }

int main() {
  cudaMemPoolProps properties{cudaMemAllocationTypePinned, cudaMemHandleTypeNone, {cudaMemLocationTypeDevice}};
  properties.maxSize = 64 << 20;
  cudaMemPool_t pool;
  OK(cudaMemPoolCreate(&pool, &properties));
  cudaStream_t first = stream(), second = stream();
  for (int round = 0; round < 4; round++) {
    int *slow_total = filled(0), *quick_total = filled(0), *old, *reused;
    OK(cudaMallocFromPoolAsync((void **)&old, properties.maxSize, pool, first));
    assign<<<ALL, 0, first>>>(old, 1);
    add_slowly<<<ALL, 0, first>>>(old, 2);
    accumulate<<<ALL, 0, first>>>(slow_total, old);
    OK(cudaFreeAsync(old, first));

    OK(cudaMallocFromPoolAsync((void **)&reused, properties.maxSize >> round % 2, pool, second));
    assign<<<ALL, 0, second>>>(reused, 50);
    accumulate<<<ALL, 0, second>>>(quick_total, reused);
    OK(cudaDeviceSynchronize());
    EXPECT(reused == old && holds(slow_total, 3) && holds(quick_total, 50));
    OK(cudaFree(reused));
  }
}
