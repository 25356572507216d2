// Copies, scales and sums on each stream in turn. Its arguments are its seconds, its most events a second, and how many
// streams, or else two. Given that, it prints a line once it is under way, and stops when its input ends.
#include <hip/hip_runtime.h>
#include <poll.h>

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

int main(int count, char** arguments) {
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;
  for (int number : {SIGINT, SIGTERM}) signal(number, [](int) { interrupted = 1; });
  std::vector<float> input(kItems, 1), output(kItems);
  const int width = count > 3 ? atoi(arguments[3]) : 2;
  std::vector<hipStream_t> streams(width);
  std::vector<float*> buffers(width);
  for (int i = 0; i < width; i++) {
    OK(hipStreamCreate(&streams[i]));
    OK(hipMalloc(&buffers[i], kBytes));
  }

  const auto began = Clock::now();
  const auto elapsed = [&] { return Seconds(Clock::now() - began).count(); };
  const double seconds = atof(arguments[1]), period = kEventsInARound / atof(arguments[2]);
  for (long round = 0; round < width || (!interrupted && elapsed() < seconds);) {
    if (elapsed() < round * period) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      continue;
    }
    hipStream_t stream = streams[round % width];
    float* buffer = buffers[round++ % width];
    OK(hipMemcpyAsync(buffer, input.data(), kBytes, hipMemcpyHostToDevice, stream));
    scale<<<kItems / kBlock, kBlock, 0, stream>>>(buffer, 3);
    add_halves<<<kItems / kBlock / 2, kBlock, 0, stream>>>(buffer);
    OK(hipMemcpyAsync(output.data(), buffer, kBytes, hipMemcpyDeviceToHost, stream));
    OK(hipStreamSynchronize(stream));
    if (output[0] != 6) return 1;
    if (count > 3 && round == 1) puts("running"), fflush(stdout);
    pollfd input_end{0, POLLIN, 0};
    if (count > 3 && poll(&input_end, 1, 0) > 0) interrupted = 1;
  }
}
