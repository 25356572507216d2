// Two steps of three layers, with the middle layer changed in the ways that the arguments name. Unchanged, its product is
// launch 4.
#include "support.h"

#include <set>
#include <string>

__global__ void ramp(float *x) { x[I] = 1 + I / 7.f; }
__global__ void multiply(float *y, const float *x, const float *weights, float by) { y[I] = x[I] * weights[I] * by; }
// Keeps 10 bits of each mantissa, as TF32 does.
__global__ void multiply_roughly(float *y, const float *x, const float *weights, float by) {
  y[I] = __uint_as_float(__float_as_uint(x[I]) & ~0x1fffu) * weights[I] * by;
}
__global__ void scale(float *y, const float *x, float by) { y[I] = x[I] * by; }
__global__ void add_one(float *x) { x[I] += 1; }
__global__ void add_clock(float *x, int mask) { x[I] += clock64() & mask; }

int main(int argc, char **argv) {
  std::set<std::string> ways(argv + 1, argv + argc);
  // Each block of the pool has padding, which holds whatever was there.
  char *pool;
  OK(cudaMalloc(&pool, 1 << 20));
  OK(cudaMemset(pool, ways.count("shifted"), 1 << 20));
  pool += ways.count("shifted") * 3 * BYTES;
  auto allocate = [&] { return (float *)(pool += BYTES + 512); };
  float *x[4], *weights[3], *spare = allocate();
  for (float *&block : x) block = allocate();
  std::vector<float> host(N, 0.3f);
  for (int layer = 0; layer < 3; layer++) {
    host[70] = ways.count("input") && layer == 1 ? 0.4f : 0.3f;
    OK(cudaMemcpy(weights[layer] = allocate(), host.data(), BYTES, cudaMemcpyHostToDevice));
  }

  cudaStream_t side = stream();
  OK(cudaDeviceSynchronize());
  if (ways.count("graph")) OK(cudaStreamBeginCapture(side, cudaStreamCaptureModeGlobal));
  for (int step = 0; step < 2; step++) {
    ramp<<<ALL, 0, side>>>(x[0]);
    for (int layer = 0; layer < 3; layer++) {
      auto is = [&](const char *way) { return layer == 1 && ways.count(way); };
      float *in = x[layer], *out = x[layer + 1];
      if (is("extra")) add_one<<<ALL, 0, side>>>(spare);
      if (is("kernel")) {
        multiply_roughly<<<ALL, 0, side>>>(out, in, weights[layer], 2);
      } else if (is("split")) {
        scale<<<ALL, 0, side>>>(spare, in, 0.3f);
        scale<<<ALL, 0, side>>>(out, spare, 2);
      } else if (is("handed_on")) {
        multiply<<<ALL, 0, side>>>(spare, in, weights[layer], 1);
        scale<<<ALL, 0, side>>>(out, spare, 2);
      } else {
        multiply<<<ALL, 0, side>>>(out, in, weights[layer], is("argument") ? 4 : 2);
      }
      if (is("clock")) add_clock<<<ALL, 0, side>>>(out, 0xffff);
      add_one<<<ALL, 0, side>>>(out);
    }
  }
  if (ways.count("graph")) {
    cudaGraph_t graph;
    OK(cudaStreamEndCapture(side, &graph));
    OK(cudaGraphLaunch(instantiate(graph), side));
  }
  OK(cudaStreamSynchronize(side));
  OK(cudaMemcpy(host.data(), x[3], BYTES, cudaMemcpyDeviceToHost));
  EXPECT(host[0] > 2);
}
