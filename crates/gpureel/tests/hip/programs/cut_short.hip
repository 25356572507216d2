// Rounds of a launch and a copy back, whose capture ends early in the way that argv[1] names.
#include <hip/hip_runtime.h>
#include <signal.h>
#include <unistd.h>

#include <cstdio>
#include <random>
#include <string>
#include <vector>

#define CHECK(call) \
  if (int error = (call)) printf("line %d: error %d\n", __LINE__, error), exit(1)

constexpr int WORDS = 1 << 16;

__global__ void mix(unsigned *sum, const unsigned *data) { *sum = *sum * 31 + data[WORDS - 1]; }

// gpureel knows RCCL's kernels by their names.
__global__ void rccl_main_kernel(unsigned *sum) { *sum += 1; }

static unsigned *sum, *data;

// If `is_large`, each round uploads new bytes that do not compress.
static void rounds(int count, int microseconds_between, bool is_large) {
  std::mt19937 random;
  std::vector<unsigned> host(WORDS, 7);
  for (int round = 0; round < count; round++) {
    for (unsigned &word : host) word = is_large ? random() : word;
    CHECK(hipMemcpy(data, host.data(), WORDS * sizeof(unsigned), hipMemcpyHostToDevice));
    mix<<<1, 1>>>(sum, data);
    CHECK(hipMemcpy(host.data(), sum, sizeof(unsigned), hipMemcpyDeviceToHost));
    host[0] = 7;
    usleep(microseconds_between);
  }
}

int main(int, char **argv) {
  std::string way = argv[1];
  CHECK(hipMalloc(&sum, sizeof(unsigned)));
  CHECK(hipMalloc(&data, WORDS * sizeof(unsigned)));
  if (way == "large") rounds(64, 5000, true);
  if (way == "slow") rounds(30, 100000, false);
  if (way == "killed") {
    rounds(10, 0, false);
    mix<<<1, 1>>>(sum, data);
    kill(getpid(), SIGKILL);
  }
  if (way == "collective") {
    rounds(10, 0, false);
    rccl_main_kernel<<<1, 1>>>(sum);
    rounds(10, 0, false);
  }
  puts("ok");
}
