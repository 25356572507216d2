// Buffers that look as if they hold NaNs and do not, an infinity at launch 5, and then in a graph a NaN of 16 bits at
// launch 7. A pool of 2 MiB, of which each kernel uses a little, stands for a caching allocator's.
#include "support.h"

template <class T> __global__ void fill(T *x, T value) { x[I] = value; }
__global__ void ramp(float *x) { x[I] = 1 + I / 3.f; }
__global__ void invert(float *x, const float *from) { x[I] = 1 / (from[I] - 4); }
// The high half of a float is a bf16.
__global__ void narrow_root(void *x, const float *from) {
  ((unsigned short *)x)[I] = __float_as_uint(sqrtf(I == 300 ? -from[I] : from[I])) >> 16;
}

int main() {
  constexpr int WORDS = 1 << 19, PART = WORDS / 8;
  std::vector<float> host(WORDS);
  for (float &value : host) value = rand() / 1e9f;
  float *pool;
  OK(cudaMalloc(&pool, WORDS * 4));
  OK(cudaMemcpy(pool, host.data(), WORDS * 4, cudaMemcpyHostToDevice));
  fill<<<ALL>>>((int *)pool, -1);
  fill<<<ALL>>>((int *)pool + PART, 0x7fffffff);
  fill<<<ALL>>>(pool + 2 * PART, -INFINITY);
  ramp<<<ALL>>>(pool + 3 * PART);
  invert<<<ALL>>>(pool + 4 * PART, pool + 3 * PART);
  OK(cudaDeviceSynchronize());

  cudaStream_t side = stream();
  cudaGraph_t graph;
  push_range("recorded");
  OK(cudaStreamBeginCapture(side, cudaStreamCaptureModeGlobal));
  ramp<<<ALL, 0, side>>>(pool + 5 * PART);
  narrow_root<<<ALL, 0, side>>>(pool + 6 * PART, pool + 5 * PART);
  OK(cudaStreamEndCapture(side, &graph));
  pop_range();
  push_range("launched");
  OK(cudaGraphLaunch(instantiate(graph), side));
  pop_range();
  OK(cudaStreamSynchronize(side));
  EXPECT(holds((int *)pool, -1));
}
