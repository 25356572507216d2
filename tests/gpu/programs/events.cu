// One of each kind of event, and a call that fails. Prints what the runtime says of its kernel.
#include "support.h"

extern "C" __global__ void shaped(int *x) {
  __shared__ int tile[96];
  tile[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = tile[15 - threadIdx.x];
}

int main() {
  int *x, *host = pinned(), *huge;
  OK(cudaMalloc(&x, BYTES));
  EXPECT(cudaMalloc(&huge, 1ull << 50) == cudaErrorMemoryAllocation && cudaGetLastError());
  cudaStream_t side = stream();
  OK(cudaMemsetAsync(x, 9, BYTES, side));
  shaped<<<dim3(2, 3, 4), dim3(16, 2, 1), 512, side>>>(x);
  OK(cudaMemcpyAsync(host, x, 256, cudaMemcpyDeviceToHost, side));
  OK(cudaStreamSynchronize(side));
  cudaFuncAttributes kernel;
  OK(cudaFuncGetAttributes(&kernel, (void *)shaped));
  printf("registers=%d shared=%zu address=%zu\n", kernel.numRegs, kernel.sharedSizeBytes, (size_t)x);
  OK(cudaFree(x));
}
