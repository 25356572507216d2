// The address of a module's variable, stored in device memory and read back.
#include "support.h"

__device__ int table[N];

__global__ void add_through(int **pointer) { (*pointer)[I] += 4; }

int main() {
  int *address, *back, **pointer;
  OK(cudaGetSymbolAddress((void **)&address, table));
  OK(cudaMalloc(&pointer, sizeof address));
  OK(cudaMemcpy(pointer, &address, sizeof address, cudaMemcpyHostToDevice));
  OK(cudaMemset(address, 1, BYTES));
  add_through<<<ALL>>>(pointer);
  OK(cudaMemcpy(&back, pointer, sizeof back, cudaMemcpyDeviceToHost));
  EXPECT(back == address && holds(address, 0x01010105));
}
