// What the programs here share. Each is named after the one behaviour that it tests, checks its own
// result, and exits with 1 if that is wrong.
#pragma once
#include <dlfcn.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

#ifdef __HIP__
using Half = _Float16;
#define IS_ROCM_5 (HIP_VERSION_MAJOR == 5)
// A program that links to no ROCTx finds these only when it is being recorded.
extern "C" __attribute__((weak)) int roctxRangePushA(const char *), roctxRangePop();
inline void push_range(const char *name) { if (roctxRangePushA) roctxRangePushA(name); }
inline void pop_range() { if (roctxRangePushA) roctxRangePop(); }
#define PROFILER(verb) (void)cudaProfiler##verb()
#else
#include <cuda.h>
#include <cuda_fp16.h>
#include <nvtx3/nvToolsExt.h>
using Half = __half;
#define IS_ROCM_5 0
inline void push_range(const char *name) { nvtxRangePushA(name); }
inline void pop_range() { nvtxRangePop(); }
extern "C" cudaError_t cudaProfilerStart();
extern "C" cudaError_t cudaProfilerStop();
#define PROFILER(verb) OK(cudaProfiler##verb())
#endif

#define EXPECT(condition) \
  if (!(condition)) printf("line %d: not %s\n", __LINE__, #condition), exit(1)
#define OK(call) \
  if (int error = (call)) printf("line %d: error %d\n", __LINE__, error), exit(1)

// A function of the driver's API, found at run time so that building needs no driver. The name is
// expanded first, since cuda.h maps most names to a version.
#define QUOTE(text) #text
#define DRIVER(name) ((decltype(&name))dlsym(dlopen("libcuda.so.1", RTLD_NOW), QUOTE(name)))

constexpr int N = 1024;
constexpr size_t BYTES = N * sizeof(int);
#define I (blockIdx.x * blockDim.x + threadIdx.x)
#define ALL N / 256, 256

__global__ void add(int *x, int by) { x[I] += by; }

__global__ void add_from(int *x, const int *from) { x[I] += from[I]; }

// Takes a few tens of milliseconds, so that whatever fails to wait for it sees old values.
__global__ void add_slowly(int *x, int by) {
  for (long long start = clock64(); clock64() - start < 50000000;) {}
  x[I] += by;
}

inline int *filled(int value) {
  std::vector<int> host(N, value);
  int *device;
  OK(cudaMalloc(&device, BYTES));
  OK(cudaMemcpy(device, host.data(), BYTES, cudaMemcpyHostToDevice));
  OK(cudaDeviceSynchronize());
  return device;
}

inline bool holds(const int *device, int value) {
  std::vector<int> host(N);
  OK(cudaMemcpy(host.data(), device, BYTES, cudaMemcpyDeviceToHost));
  return host == std::vector<int>(N, value);
}

inline void set(int *host, int value, int count = N) {
  for (int i = 0; i < count; i++) host[i] = value;
}

inline cudaGraphExec_t instantiate(cudaGraph_t graph) {
  cudaGraphExec_t made;
  OK(cudaGraphInstantiateWithFlags(&made, graph, 0));
  return made;
}

inline int *pinned() {
  int *host;
  OK(cudaHostAlloc((void **)&host, BYTES, 0));
  return host;
}

inline cudaStream_t stream() {
  cudaStream_t made;
  OK(cudaStreamCreateWithFlags(&made, cudaStreamNonBlocking));
  return made;
}

inline cudaEvent_t event_after(cudaStream_t stream) {
  cudaEvent_t made;
  OK(cudaEventCreate(&made));
  OK(cudaEventRecord(made, stream));
  return made;
}
