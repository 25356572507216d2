// The GPU's side of the examples in this folder, as a library for C:
//   hipcc -O2 --offload-arch=gfx90a -I.. -shared -fPIC steps.cu -o libsteps.so
//   nvcc  -O2 -I.. -shared -Xcompiler -fPIC steps.cu -o libsteps.so
#include "gpu.h"

constexpr int COUNT = 1024;

__global__ void scale(float *x, float by) { x[thread_index()] *= by; }

__global__ void shift(float *x, float by) { x[thread_index()] += by; }

static float *values() {
  static float *device = upload(std::vector<float>(COUNT, 0));
  return device;
}

// Launches two kernels, which multiply each value by `by` and add 1.
extern "C" void step(float by) {
  float *x = values();
  scale<<<blocks_for(COUNT), BLOCK>>>(x, by);
  shift<<<blocks_for(COUNT), BLOCK>>>(x, 1);
}

// Copies the values to the host, and gives the first.
extern "C" float result() { return download(values(), COUNT)[0]; }

// Where the values are on the GPU.
extern "C" void *address() { return values(); }
