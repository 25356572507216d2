// Adds two vectors: two uploads, one kernel, one download.
#include "gpu.h"

__global__ void vector_add(const float *a, const float *b, float *sum, int count) {
  int i = thread_index();
  if (i < count) sum[i] = a[i] + b[i];
}

int main() {
  constexpr int COUNT = 100000;
  std::vector<float> a(COUNT), b(COUNT), expected(COUNT);
  for (int i = 0; i < COUNT; i++) {
    a[i] = i;
    b[i] = 0.5f * (i % 1000);
    expected[i] = a[i] + b[i];
  }

  float *device_a = upload(a), *device_b = upload(b), *device_sum = allocate<float>(COUNT);
  vector_add<<<blocks_for(COUNT), BLOCK>>>(device_a, device_b, device_sum, COUNT);
  std::vector<float> sum = download(device_sum, COUNT);

  for (float *buffer : {device_a, device_b, device_sum}) CHECK(GPU(Free)(buffer));
  return verdict("vector_add", sum, expected);
}
