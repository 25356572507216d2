// Sums a vector as a tree in shared memory, in two passes. With no atomics, the order of the additions is fixed.
#include "gpu.h"

__global__ void sum_blocks(float *sums, const float *values, int count) {
  __shared__ float partial[BLOCK];
  int i = thread_index();
  partial[threadIdx.x] = i < count ? values[i] : 0;
  for (unsigned half = BLOCK / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
  }
  if (threadIdx.x == 0) sums[blockIdx.x] = partial[0];
}

int main() {
  constexpr int COUNT = 50000;
  const int blocks = blocks_for(COUNT);
  // The sum of each block, and then the total.
  std::vector<float> values(COUNT), expected(blocks + 1);
  for (int i = 0; i < COUNT; i++) {
    values[i] = i % 100;
    expected[i / BLOCK] += values[i];
    expected[blocks] += values[i];
  }

  float *device_values = upload(values), *sums = allocate<float>(blocks + 1);
  sum_blocks<<<blocks, BLOCK>>>(sums, device_values, COUNT);
  sum_blocks<<<1, BLOCK>>>(sums + blocks, sums, blocks);
  std::vector<float> found = download(sums, blocks + 1);

  for (float *buffer : {device_values, sums}) CHECK(GPU(Free)(buffer));
  return verdict("reduction", found, expected);
}
