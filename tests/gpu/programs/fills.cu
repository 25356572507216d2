// Fills of each width, a pitched allocation, and copies within the device.
#include "support.h"

#include <cuda.h>

int main() {
  int *x = filled(0), *rows;
  size_t pitch;
  OK(cudaMallocPitch(&rows, &pitch, BYTES - 4, 4));
  int *last = (int *)((char *)rows + 3 * pitch);
  OK(cudaMemset(x, 1, BYTES));
  EXPECT(holds(x, 0x01010101));
  OK(DRIVER(cuMemsetD16Async)((CUdeviceptr)x, 0x0203, 2 * N, nullptr));
  EXPECT(holds(x, 0x02030203));
  OK(DRIVER(cuMemsetD32)((CUdeviceptr)x, 0x04050607, N));
  OK(cudaMemcpy(last, x, BYTES, cudaMemcpyDefault));
  add<<<ALL>>>(last, 1);
  EXPECT(holds(last, 0x04050608));
}
