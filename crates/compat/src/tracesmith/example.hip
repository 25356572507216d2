// Copies, scales and sums on two streams. Its arguments are its seconds, and its most events a second.
#include <hip/hip_runtime.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#define OK(call)                                                    \
  if (hipError_t status = (call)) {                                 \
    fprintf(stderr, "%s: %s\n", #call, hipGetErrorString(status));  \
    return 1;                                                       \
  }

constexpr int kItems = 1024, kBlock = 256, kEventsInARound = 5;
constexpr size_t kBytes = kItems * sizeof(float);
volatile sig_atomic_t interrupted;

__global__ void scale(float* x, float by) { x[blockIdx.x * kBlock + threadIdx.x] *= by; }

__global__ void add_halves(float* x) {
  int i = blockIdx.x * kBlock + threadIdx.x;
  x[i] += x[i + kItems / 2];
}

int main(int, char** arguments) {
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;
  signal(SIGINT, [](int) { interrupted = 1; });
  std::vector<float> input(kItems, 1), output(kItems);
  hipStream_t streams[2];
  float* buffers[2];
  for (int i : {0, 1}) {
    OK(hipStreamCreate(&streams[i]));
    OK(hipMalloc(&buffers[i], kBytes));
  }

  const auto began = Clock::now();
  const auto elapsed = [&] { return Seconds(Clock::now() - began).count(); };
  const double seconds = atof(arguments[1]), period = kEventsInARound / atof(arguments[2]);
  for (long round = 0; round == 0 || (!interrupted && elapsed() < seconds);) {
    if (elapsed() < round * period) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      continue;
    }
    hipStream_t stream = streams[round % 2];
    float* buffer = buffers[round++ % 2];
    OK(hipMemcpyAsync(buffer, input.data(), kBytes, hipMemcpyHostToDevice, stream));
    scale<<<kItems / kBlock, kBlock, 0, stream>>>(buffer, 3);
    add_halves<<<kItems / kBlock / 2, kBlock, 0, stream>>>(buffer);
    OK(hipMemcpyAsync(output.data(), buffer, kBytes, hipMemcpyDeviceToHost, stream));
    OK(hipStreamSynchronize(stream));
    if (output[0] != 6) return 1;
  }
}
