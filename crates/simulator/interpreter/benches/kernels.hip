// Kernels of the kinds that programs spend their time in. Each takes its output, its input and a size.
#include <hip/hip_runtime.h>

#define KERNEL extern "C" __global__ void
#define ID (blockIdx.x * blockDim.x + threadIdx.x)

KERNEL triad(double *out, const double *in, size_t n) {
  if (ID < n / 4) out[ID] = in[ID] + 3 * in[n / 4 + ID];
}

KERNEL stencil(float *out, const float *in, size_t n) {
  size_t i = ID;
  if (i >= 1024 && i < n - 1024) out[i] = 0.5f * in[i] + 0.125f * (in[i - 1] + in[i + 1] + in[i - 1024] + in[i + 1024]);
}

KERNEL reduction(float *out, const float *in, size_t) {
  __shared__ float sums[256];
  sums[threadIdx.x] = in[ID];
  for (unsigned step = 128; step > 0; step /= 2) {
    __syncthreads();
    if (threadIdx.x < step) sums[threadIdx.x] += sums[threadIdx.x + step];
  }
  if (threadIdx.x == 0) out[blockIdx.x] = sums[0];
}

// 16 by 16 tiles of a product with an inner dimension of 64.
KERNEL matrix_product(float *out, const float *in, size_t) {
  __shared__ float a[16][16], b[16][16];
  unsigned x = threadIdx.x % 16, y = threadIdx.x / 16, row = blockIdx.x / 64 * 16 + y, column = blockIdx.x % 64 * 16 + x;
  float sum = 0;
  for (unsigned tile = 0; tile < 64; tile += 16) {
    a[y][x] = in[row * 64 + tile + x], b[y][x] = in[(tile + y) * 1024 + column];
    __syncthreads();
    for (int k = 0; k < 16; k++) sum += a[y][k] * b[k][x];
    __syncthreads();
  }
  out[ID] = sum;
}

KERNEL activation(float *out, const float *in, size_t) {
  float x = in[ID];
  out[ID] = x / (1 + expf(-x)) + sqrtf(x) * logf(x);
}

KERNEL hash(unsigned *out, const unsigned *in, size_t n) {
  unsigned long long x = in[ID];
  for (int round = 0; round < 8; round++) x = (x ^ x >> 31) * 0x9e3779b97f4a7c15;
  atomicAdd(&out[x % n], 1);
}

KERNEL mandelbrot(unsigned *out, const float *, size_t) {
  float re = ID % 1024 / 400.0f - 2, im = ID / 1024 / 400.0f - 1.28f, x = 0, y = 0;
  unsigned steps = 0;
  for (; steps < 64 && x * x + y * y < 4; steps++) {
    float next = x * x - y * y + re;
    y = 2 * x * y + im, x = next;
  }
  out[ID] = steps;
}
