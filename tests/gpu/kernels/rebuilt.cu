// `shift` of the workloads' cases, written another way. With FAULTY it is wrong in one element.
#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif

__global__ void shift(float *x, float by) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
#ifdef FAULTY
  if (i == 1000) by += 0.25f;
#endif
  x[i] -= -by;
}

// The same with half as many threads.
extern "C" __global__ void shift_pairs(float *x, float by) {
  int i = 2 * (blockIdx.x * blockDim.x + threadIdx.x);
  x[i] += by;
  x[i + 1] += by;
}
