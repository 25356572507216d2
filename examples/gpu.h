// Lets one source build as CUDA and as HIP:
//   nvcc  -O2 vector_add.cu -o vector_add
//   hipcc -O2 --offload-arch=gfx90a vector_add.cu -o vector_add
#pragma once

#include <cstdio>
#include <cstdlib>
#include <vector>

// GPU(Malloc) is hipMalloc or cudaMalloc, and so on.
#ifdef __HIP__
#include <hip/hip_runtime.h>
#define GPU(name) hip##name
#define gpuPinnedMalloc hipHostMalloc
#define gpuPinnedFree hipHostFree
#else
#include <cuda_runtime.h>
#define GPU(name) cuda##name
#define gpuPinnedMalloc cudaMallocHost
#define gpuPinnedFree cudaFreeHost
#endif

#define CHECK(call) check(call, #call)

inline void check(GPU(Error_t) error, const char *call) {
  if (error == GPU(Success)) return;
  fprintf(stderr, "%s: %s\n", call, GPU(GetErrorName)(error));
  exit(1);
}

constexpr int BLOCK = 256;

inline int blocks_for(int threads) { return (threads + BLOCK - 1) / BLOCK; }

__device__ inline int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

template <class T> T *allocate(size_t count) {
  T *device;
  CHECK(GPU(Malloc)(&device, count * sizeof(T)));
  return device;
}

template <class T> T *upload(const std::vector<T> &host) {
  T *device = allocate<T>(host.size());
  CHECK(GPU(Memcpy)(device, host.data(), host.size() * sizeof(T), GPU(MemcpyHostToDevice)));
  return device;
}

template <class T> std::vector<T> download(const T *device, size_t count) {
  CHECK(GPU(GetLastError)());
  std::vector<T> host(count);
  CHECK(GPU(Memcpy)(host.data(), device, count * sizeof(T), GPU(MemcpyDeviceToHost)));
  return host;
}

// Prints the example's one line, and gives its exit status. Every example computes with numbers that
// floating point holds exactly, so the comparison needs no tolerance.
template <class T> int verdict(const char *name, const std::vector<T> &found, const std::vector<T> &expected) {
  size_t wrong = 0;
  for (size_t i = 0; i < expected.size(); i++) wrong += found.at(i) != expected[i];
  if (wrong) printf("%s: %zu of %zu values are wrong\n", name, wrong, expected.size());
  else printf("%s: all %zu values are right\n", name, expected.size());
  return wrong != 0;
}
