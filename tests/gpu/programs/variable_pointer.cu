// The address of a module's variable, stored in device memory and read back, and that of its end.
#include "support.h"

__device__ int table[N];

__global__ void add_through(int **pointer) { (*pointer)[I] += 4; }

__global__ void add_to_range(int *begin, int *end) { begin[I] += end - begin; }

int main() {
  int *address, *back, **pointer;
  OK(cudaGetSymbolAddress((void **)&address, table));
  OK(cudaMalloc(&pointer, sizeof address));
  OK(cudaMemcpy(pointer, &address, sizeof address, cudaMemcpyHostToDevice));
  OK(cudaMemset(address, 1, BYTES));
  add_through<<<ALL>>>(pointer);
  add_to_range<<<ALL>>>(address, address + N);
  OK(cudaMemcpy(&back, pointer, sizeof back, cudaMemcpyDeviceToHost));
  EXPECT(back == address && holds(address, 0x01010105 + N));
}
