// A graph has a node that kernels may update, so what the host can read of the node need not be what runs.
#include "support.h"

int main() {
  int *x = filled(0);
  cudaStream_t side = stream();
  cudaLaunchAttribute attribute{cudaLaunchAttributeDeviceUpdatableKernelNode};
  attribute.val.deviceUpdatableKernelNode.deviceUpdatable = 1;
  cudaLaunchConfig_t config{N / 256, 256, 0, side, &attribute, 1};
  cudaGraph_t graph;
  OK(cudaStreamBeginCapture(side, cudaStreamCaptureModeGlobal));
  OK(cudaLaunchKernelEx(&config, add, x, 5));
  OK(cudaStreamEndCapture(side, &graph));
  OK(cudaGraphLaunch(instantiate(graph), side));
  OK(cudaStreamSynchronize(side));
  EXPECT(holds(x, 5));
}
