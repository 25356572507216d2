// A graph that two streams record. It forks and joins, and it copies a pinned buffer in and then back over itself.
#include "support.h"

__global__ void triple(int *x) { x[I] *= 3; }

int main() {
  int *host = pinned(), *left = filled(0), *right = filled(0);
  cudaStream_t main = stream(), side = stream(), other = stream();
  cudaGraph_t graph;
  OK(cudaStreamBeginCapture(main, cudaStreamCaptureModeGlobal));
  OK(cudaMemcpyAsync(left, host, BYTES, cudaMemcpyHostToDevice, main));
  OK(cudaMemsetAsync(right, 0, BYTES, main));
  OK(cudaStreamWaitEvent(side, event_after(main), 0));
  add<<<ALL, 0, side>>>(right, 1);
  triple<<<ALL, 0, side>>>(right);
  add<<<ALL, 0, main>>>(left, 10);
  OK(cudaStreamWaitEvent(main, event_after(side), 0));
  add_from<<<ALL, 0, main>>>(left, right);
  OK(cudaMemcpyAsync(host, left, BYTES, cudaMemcpyDeviceToHost, main));
  OK(cudaStreamEndCapture(main, &graph));
  cudaGraphExec_t ready = instantiate(graph);
  OK(cudaGraphDestroy(graph));

  for (int round = 1; round <= 3; round++) {
    cudaStream_t chosen = round == 2 ? other : main;
    set(host, round * 100);
    for (int again = 0; again < round; again++) OK(cudaGraphLaunch(ready, chosen));
    OK(cudaStreamSynchronize(chosen));
    EXPECT(host[N - 1] == round * 113);
  }
  OK(cudaGraphExecDestroy(ready));
}
