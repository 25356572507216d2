// A graph that copies to the host, has the host change that, and copies it back.
#include "support.h"

int main() {
  int *host = pinned(), *x = filled(1);
  cudaGraph_t graph;
  cudaGraphNode_t out, call, in;
  cudaHostNodeParams doubling{[](void *host) { set((int *)host, *(int *)host * 2); }, host};
  OK(cudaGraphCreate(&graph, 0));
  OK(cudaGraphAddMemcpyNode1D(&out, graph, nullptr, 0, host, x, BYTES, cudaMemcpyDeviceToHost));
  OK(cudaGraphAddHostNode(&call, graph, &out, 1, &doubling));
  OK(cudaGraphAddMemcpyNode1D(&in, graph, &call, 1, x, host, BYTES, cudaMemcpyHostToDevice));
  cudaGraphExec_t ready = instantiate(graph);
  cudaStream_t side = stream();
  for (int round = 0; round < 2; round++) {
    OK(cudaGraphLaunch(ready, side));
    add<<<ALL, 0, side>>>(x, 1);
    OK(cudaStreamSynchronize(side));
  }
  EXPECT(holds(x, 7));
}
