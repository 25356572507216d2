// Kernels whose results vary from run to run, each followed by one that turns any difference into other bits. argv[1]
// says where the result lies, or what makes it vary. The clock stands in for the order of threads, which a simulator keeps.
#include "support.h"

#include <string>

__device__ float module_sums[4];

struct Targets {
  float *sums;
};

__device__ inline float noise() { return 1.0f + float(clock64() % 1021) / (1 << 20); }

__global__ void accumulate(float *sums, const int *x) { atomicAdd(&sums[I % 4], x[I] * noise()); }

__global__ void accumulate_through(const Targets *targets, const int *x) { atomicAdd(&targets->sums[I % 4], x[I] * noise()); }

__global__ void accumulate_in_module(const int *x) { atomicAdd(&module_sums[I % 4], x[I] * noise()); }

__global__ void copy_from_module(float *sums) { sums[I] = module_sums[I]; }

__global__ void stamp_time(float *sums) { sums[I] = float(clock64() % 100003); }

__global__ void scramble(int *out, const float *sums) { out[I] = out[I] * 31 + __float_as_int(sums[I % 4]); }

int main(int, char **argv) {
  std::string way = argv[1];
  int *x = filled(3), *out = filled(0);
  float *sums;
  if (way == "managed") {
    OK(cudaMallocManaged(&sums, 4 * sizeof(float)));
  } else {
    OK(cudaMalloc(&sums, 4 * sizeof(float)));
  }
  OK(cudaMemset(sums, 0, 4 * sizeof(float)));
  Targets *targets;
  OK(cudaMalloc(&targets, sizeof(Targets)));
  OK(cudaMemcpy(targets, &sums, sizeof sums, cudaMemcpyHostToDevice));
  OK(cudaDeviceSynchronize());

  cudaStream_t work = stream();
  auto round = [&] {
    if (way == "clock") {
      stamp_time<<<1, 4, 0, work>>>(sums);
    } else if (way == "indirect") {
      accumulate_through<<<ALL, 0, work>>>(targets, x);
    } else if (way == "variable") {
      accumulate_in_module<<<ALL, 0, work>>>(x);
      copy_from_module<<<1, 4, 0, work>>>(sums);
    } else {
      accumulate<<<ALL, 0, work>>>(sums, x);
    }
    scramble<<<ALL, 0, work>>>(out, sums);
  };
  if (way == "graph") {
    cudaGraph_t graph;
    OK(cudaStreamBeginCapture(work, cudaStreamCaptureModeGlobal));
    round();
    OK(cudaStreamEndCapture(work, &graph));
    cudaGraphExec_t rounds = instantiate(graph);
    for (int count = 0; count < 3; count++) OK(cudaGraphLaunch(rounds, work));
  } else {
    for (int count = 0; count < 3; count++) round();
  }
  OK(cudaStreamSynchronize(work));
  EXPECT(!holds(out, 0));
}
