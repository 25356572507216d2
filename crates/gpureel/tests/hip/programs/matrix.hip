// One wave multiplies a 16 × 64 matrix by a 64 × 16 one with matrix instructions, and the host checks each element.
#include <hip/hip_runtime.h>

#include "gpu.h"

constexpr int SIZE = 16, DEPTH = 64;
using Four = float __attribute__((ext_vector_type(4)));

__global__ void product(float *out, const float *a, const float *b) {
#ifdef __HIP_DEVICE_COMPILE__
  int position = threadIdx.x % SIZE, quarter = threadIdx.x / SIZE;
  Four sums = {};
  for (int k = quarter; k < DEPTH + quarter; k += 4)
    sums = __builtin_amdgcn_mfma_f32_16x16x4f32(a[position * DEPTH + k], b[k * SIZE + position], sums, 0, 0, 0);
  for (int row = 0; row < 4; row++) out[(4 * quarter + row) * SIZE + position] = sums[row];
#endif
}

int main() {
  std::vector<float> a(SIZE * DEPTH), b(DEPTH * SIZE);
  for (int i = 0; i < SIZE * DEPTH; i++) a[i] = i * 7 % 23 - 11, b[i] = i * 5 % 19 - 9;
  float *out = allocate<float>(SIZE * SIZE);
  product<<<1, 64>>>(out, upload(a), upload(b));
  std::vector<float> result = download(out, SIZE * SIZE);
  for (int i = 0; i < SIZE * SIZE; i++) {
    float expected = 0;
    for (int k = 0; k < DEPTH; k++) expected += a[i / SIZE * DEPTH + k] * b[k * SIZE + i % SIZE];
    if (result[i] != expected) return printf("element %d is %g, not %g\n", i, result[i], expected), 1;
  }
  puts("ok");
}
