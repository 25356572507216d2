// A graph's kernel belongs to a context that is not current when the graph is instantiated. Each context has its own
// copy of the variable that the kernel reads.
#include "support.h"

__device__ int amount;
__global__ void set_amount(int value) { amount = value; }
__global__ void add_amount(int *x) { x[I] += amount; }

int main() {
  CUcontext first, second;
  int *x = filled(0);
  set_amount<<<1, 1>>>(1);
  add_amount<<<ALL>>>(x);
  OK(cudaDeviceSynchronize());
  OK(DRIVER(cuCtxGetCurrent)(&first));

  OK(DRIVER(cuCtxCreate)(&second, nullptr, 0, 0));
  int *y = filled(0);
  set_amount<<<1, 1>>>(20);
  OK(cudaDeviceSynchronize());
  void *arguments[] = {&y};
  CUDA_KERNEL_NODE_PARAMS kernel{nullptr, N / 256, 1, 1, 256, 1, 1, 0, arguments};
  OK(cudaGetFuncBySymbol(&kernel.func, (void *)add_amount));

  OK(DRIVER(cuCtxSetCurrent)(first));
  CUgraph graph;
  CUgraphNode node;
  OK(DRIVER(cuGraphCreate)(&graph, 0));
  OK(DRIVER(cuGraphAddKernelNode)(&node, graph, nullptr, 0, &kernel));
  OK(cudaGraphLaunch(instantiate(graph), 0));
  OK(cudaDeviceSynchronize());
  EXPECT(holds(x, 1));
  OK(DRIVER(cuCtxSetCurrent)(second));
  EXPECT(holds(y, 20));
}
