// NaNs that come about in the way that argv[1] names, and values that only look like them. Each kernel has the launch number
// that is written beside it.
#include "support.h"

#include <climits>
#include <string>

template <class T> __global__ void store(T *x, T value) { x[I] = value; }
__global__ void ramp(float *x) { x[I] = 1 + I; }
__global__ void scale(float *x, const float *from, float by) { x[I] = from[I] * by; }
__global__ void subtract(float *x, const float *left, const float *right) { x[I] = left[I] - right[I]; }
__global__ void narrow(Half *x, const float *from) { x[I] = from[I] * 64; }
__global__ void widen(float *x, const Half *from) { x[I] = from[I]; }
__global__ void spoil(float *x) { if (I == 9) x[I] = sqrtf(-x[I]); }
__global__ void prefill_scores(float *x) { x[I] = -1e38f * x[I]; }
__global__ void make_index(long long *index, long long by) { index[I] = I + (I == 5 ? by : 0); }
__global__ void gather(float *x, const float *from, const long long *index) { x[I] = from[index[I]]; }

template <class T> T *allocate() {
  T *device;
  OK(cudaMalloc(&device, N * sizeof(T)));
  OK(cudaMemset(device, 0, N * sizeof(T)));
  return device;
}

int main(int argc, char **argv) {
  std::string way = argc > 1 ? argv[1] : "integers";
  float *first = allocate<float>(), *second = allocate<float>(), *result = allocate<float>();
  std::vector<float> host(N, 2);
  ramp<<<ALL>>>(first);  // 1
  if (way == "overflow") {
    // Of the 1,024 values, only the last is too large for 16 bits.
    Half *narrowed = allocate<Half>();
    narrow<<<ALL>>>(narrowed, first);           // 2
    widen<<<ALL>>>(second, narrowed);           // 3
    subtract<<<ALL>>>(first, second, second);   // 4
    scale<<<ALL>>>(result, first, 2);           // 5
  } else if (way == "upload") {
    host[40] = NAN;
    OK(cudaMemcpy(second, host.data(), BYTES, cudaMemcpyHostToDevice));
    subtract<<<ALL>>>(result, first, second);   // 2
  } else if (way == "discarded") {
    spoil<<<ALL>>>(first);                      // 2
    OK(cudaMemcpy(host.data(), second, BYTES, cudaMemcpyDeviceToHost));
    ramp<<<ALL>>>(first);                       // 3
    scale<<<ALL>>>(result, first, 2);           // 4
  } else if (way == "integers") {
    store<<<ALL>>>((int *)second, 7);           // 2
    store<<<ALL>>>((int *)second, INT_MAX);     // 3
    OK(cudaMemcpy(host.data(), second, BYTES, cudaMemcpyDeviceToHost));
  } else if (way == "prefill") {
    prefill_scores<<<ALL>>>(first);             // 2
    scale<<<ALL>>>(result, first, 1);           // 3
  } else if (way == "index") {
    long long *index = allocate<long long>();
    make_index<<<ALL>>>(index, 1ll << 38);      // 2
    scale<<<ALL>>>(second, first, 2);           // 3
    gather<<<ALL>>>(result, second, index);     // 4
  } else if (way == "allocations") {
    for (int count = atoi(argv[2]); count > 0; count--) ramp<<<1, 1>>>(allocate<float>());
  }
  OK(cudaMemcpy(host.data(), result, BYTES, cudaMemcpyDeviceToHost));
  EXPECT(std::isnan(host[N - 1]) == (way == "overflow") && std::isnan(host[40]) == (way == "upload"));
}
