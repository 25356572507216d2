// Graphs whose kernels run in the order of their names, though they are not made in it.
#include "support.h"

#define KERNEL(name) extern "C" __global__ void name() {}
KERNEL(k1) KERNEL(k2) KERNEL(k3) KERNEL(k4) KERNEL(k5) KERNEL(k6) KERNEL(k7) KERNEL(k8) KERNEL(k9)

// A graph of these kernels and child graphs, each of which runs before the one that is listed before it.
struct Step { void (*kernel)(); cudaGraph_t child; };
static cudaGraph_t backwards(std::vector<Step> steps) {
  cudaGraph_t graph;
  OK(cudaGraphCreate(&graph, 0));
  cudaGraphNode_t node, later = nullptr;
  for (Step step : steps) {
    cudaKernelNodeParams launch{(void *)step.kernel, 1, 1};
    OK(step.kernel ? cudaGraphAddKernelNode(&node, graph, nullptr, 0, &launch)
                   : cudaGraphAddChildGraphNode(&node, graph, nullptr, 0, step.child));
    if (later) OK(cudaGraphAddDependencies(graph, &node, &later, nullptr, 1));
    later = node;
  }
  return graph;
}

int main() {
  cudaStream_t side = stream();
  cudaGraph_t recorded;
  int *x = filled(0);
  OK(cudaStreamBeginCapture(side, cudaStreamCaptureModeGlobal));
  k8<<<1, 1, 0, side>>>();
  OK(cudaMemsetAsync(x, 0, BYTES, side));
  k9<<<1, 1, 0, side>>>();
  OK(cudaStreamEndCapture(side, &recorded));

  cudaGraph_t inner = backwards({{k3}, {k2}});
  cudaGraph_t built = backwards({{k7}, {0, backwards({{k6}, {k5}})}, {0, backwards({{k4}, {0, inner}})}, {k1}});
  cudaGraphExec_t first, second;
  OK(cudaGraphInstantiate(&first, built));
  OK(cudaGraphInstantiate(&second, recorded));
  for (int round = 0; round < 2; round++) {
    OK(cudaGraphLaunch(first, side));
    OK(cudaGraphLaunch(second, side));
  }
  OK(cudaGraphExecDestroy(first));
  OK(cudaStreamSynchronize(side));
}
