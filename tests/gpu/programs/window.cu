// Steps of two launches and a check, each in a range. State lives in device memory, in a variable, in pinned memory
// and in a graph, and every step makes and ends things. `window STEPS [PAUSE_AT]` waits for a line before that step.
#include <string>

#include "support.h"

__device__ int total;
__global__ void count(int *x, const int *from) {
  if (I == 0) x[0] += total += from[0];
}

int main(int argc, char **argv) {
  int steps = atoi(argv[1]), pause_at = argc > 2 ? atoi(argv[2]) : 0, *x = filled(0), *one = pinned(), first[2];
  cudaStream_t side = stream();
  cudaGraph_t graph;
  set(one, 1);
  OK(cudaStreamBeginCapture(side, cudaStreamCaptureModeGlobal));
  count<<<1, 1, 0, side>>>(x, one);
  OK(cudaStreamEndCapture(side, &graph));
  cudaGraphExec_t ready = instantiate(graph);

  for (int step = 1; step <= steps; step++) {
    if (step == pause_at) puts("paused"), fflush(stdout), getchar();
    if (step == steps - 1) PROFILER(Start);
    push_range(("step " + std::to_string(step)).c_str());
    int *input = filled(step);
    add_from<<<ALL, 0, side>>>(x, input);
    OK(cudaGraphLaunch(ready, side));
    cudaEvent_t done = event_after(side);
    OK(cudaEventSynchronize(done));
    OK(cudaEventDestroy(done));
    OK(cudaFree(input));
    OK(cudaMemcpy(first, x, sizeof first, cudaMemcpyDeviceToHost));
    pop_range();
    if (step == steps - 1) PROFILER(Stop);
    EXPECT(first[1] == step * (step + 1) / 2 && first[0] == 2 * first[1]);
  }
  OK(cudaDeviceSynchronize());
}
