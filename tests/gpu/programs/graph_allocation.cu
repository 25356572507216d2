// A graph that allocates and frees its own scratch memory.
#include "support.h"

int main() {
  int *x = filled(1), *scratch;
  cudaStream_t side = stream();
  cudaGraph_t graph;
  OK(cudaStreamBeginCapture(side, cudaStreamCaptureModeGlobal));
  OK(cudaMallocAsync((void **)&scratch, BYTES, side));
  OK(cudaMemcpyAsync(scratch, x, BYTES, cudaMemcpyDeviceToDevice, side));
  add_from<<<ALL, 0, side>>>(x, scratch);
  OK(cudaFreeAsync(scratch, side));
  OK(cudaStreamEndCapture(side, &graph));
  cudaGraphExec_t ready = instantiate(graph);
  for (int round = 0; round < 3; round++) {
    OK(cudaGraphLaunch(ready, side));
    OK(cudaStreamSynchronize(side));
  }
  EXPECT(holds(x, 8));
}
