// A graph that is built by hand, with a child, and that is changed in each way between its launches.
#include "support.h"

struct Adding {
  int *x, by;
  void *arguments[2] = {&x, &by};
  cudaKernelNodeParams launch{};
  Adding(int *x, int by) : x(x), by(by) {
    launch.func = (void *)add, launch.gridDim = N / 256, launch.blockDim = 256, launch.kernelParams = arguments;
  }
};

static cudaGraph_t child(int *x, int *from, int by) {
  cudaGraph_t graph;
  cudaGraphNode_t copy, kernel;
  OK(cudaGraphCreate(&graph, 0));
  OK(cudaGraphAddMemcpyNode1D(&copy, graph, nullptr, 0, x, from, BYTES, cudaMemcpyDeviceToDevice));
  OK(cudaGraphAddKernelNode(&kernel, graph, &copy, 1, &static_cast<const Adding &>(Adding(x, by)).launch));
  return graph;
}

static cudaGraph_t recorded(cudaStream_t side, int *x, int by) {
  cudaGraph_t graph;
  OK(cudaStreamBeginCapture(side, cudaStreamCaptureModeGlobal));
  add<<<ALL, 0, side>>>(x, by);
  OK(cudaStreamEndCapture(side, &graph));
  return graph;
}

int main() {
  int *seed = filled(0), *middle = filled(0), *out = filled(0), *spare = filled(0);
  cudaStream_t side = stream();
  cudaGraph_t graph, clone;
  cudaGraphNode_t fill, inner, kernel, copy;
  cudaMemsetParams bytes{};
  bytes.dst = seed, bytes.value = 5, bytes.elementSize = 4, bytes.width = N, bytes.height = 1;
  Adding hundred(middle, 100), thousand(middle, 1000);
  OK(cudaGraphCreate(&graph, 0));
  OK(cudaGraphAddMemsetNode(&fill, graph, nullptr, 0, &bytes));
  OK(cudaGraphAddChildGraphNode(&inner, graph, &fill, 1, child(middle, seed, 10)));
  OK(cudaGraphAddKernelNode(&kernel, graph, &inner, 1, &hundred.launch));
  OK(cudaGraphAddMemcpyNode1D(&copy, graph, &kernel, 1, out, middle, BYTES, cudaMemcpyDeviceToDevice));
  OK(cudaGraphClone(&clone, graph));
  auto gives = [&](cudaGraphExec_t ready, int *where, int value) {
    OK(cudaGraphLaunch(ready, side));
    OK(cudaStreamSynchronize(side));
    return holds(where, value);
  };

  cudaGraphExec_t ready = instantiate(graph);
  EXPECT(gives(ready, out, 115));
  OK(cudaGraphExecKernelNodeSetParams(ready, kernel, &thousand.launch));
  EXPECT(gives(ready, out, 1015));
  bytes.value = 7;
  OK(cudaGraphExecMemsetNodeSetParams(ready, fill, &bytes));
  OK(cudaGraphExecMemcpyNodeSetParams1D(ready, copy, spare, middle, BYTES, cudaMemcpyDeviceToDevice));
  EXPECT(gives(ready, spare, 1017));
#if !IS_ROCM_5
  OK(cudaGraphNodeSetEnabled(ready, kernel, 0));
  EXPECT(gives(ready, spare, 17));
#endif
  EXPECT(gives(instantiate(clone), out, 115));

  ready = instantiate(recorded(side, out, 1));
#ifdef __HIP__
  cudaGraphExecUpdateResult result;
  OK(cudaGraphExecUpdate(ready, recorded(side, seed, 2), &copy, &result));
#else
  cudaGraphExecUpdateResultInfo result;
  OK(cudaGraphExecUpdate(ready, recorded(side, seed, 2), &result));
#endif
  EXPECT(gives(ready, seed, 7));
}
