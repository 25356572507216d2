// A module whose variable has a first value, to which a reload returns it.
#include <hip/hip_runtime.h>

__device__ int scale = 3;

// The last block of a ragged grid is smaller, so its own size would give the wrong index.
extern "C" __global__ void add_scaled(int *x, int by) { x[blockIdx.x * 256 + threadIdx.x] += by * scale; }
