// Reads the same number of values at ever wider strides, so that each launch coalesces less than the last.
#include "gpu.h"

constexpr int COUNT = 8192, WIDEST = 32;

__global__ void gather(int *sums, const int *values, int stride) {
  int i = thread_index();
  sums[i] += values[i * stride];
}

int main() {
  std::vector<int> values(COUNT * WIDEST), expected(COUNT);
  for (size_t i = 0; i < values.size(); i++) values[i] = i * 7 % 1009;
  int *device_values = upload(values), *sums = allocate<int>(COUNT);
  CHECK(GPU(Memset)(sums, 0, COUNT * sizeof(int)));

  for (int stride = 1; stride <= WIDEST; stride *= 2) {
    gather<<<COUNT / BLOCK, BLOCK>>>(sums, device_values, stride);
    for (int i = 0; i < COUNT; i++) expected[i] += values[i * stride];
  }
  std::vector<int> found = download(sums, COUNT);

  for (int *buffer : {device_values, sums}) CHECK(GPU(Free)(buffer));
  return verdict("strided", found, expected);
}
