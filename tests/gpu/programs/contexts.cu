// Three contexts on one GPU at once, each with its own copy of a module's variable, that wait for and copy to each other.
#include "support.h"

__device__ int calls;
__global__ void add_calls(int *x) { x[I] += calls; }
__global__ void count_call() { calls++; }

int main() {
  CUcontext contexts[3];
  int *x[3];
  cudaEvent_t done[3];
  OK(cudaFree(nullptr));
  OK(DRIVER(cuCtxGetCurrent)(&contexts[0]));
  for (int i = 1; i < 3; i++) OK(DRIVER(cuCtxCreate)(&contexts[i], nullptr, 0, 0));
  for (int i = 0; i < 3; i++) {
    OK(DRIVER(cuCtxSetCurrent)(contexts[i]));
    x[i] = filled(0);
    cudaStream_t side = stream();
    if (i > 0) {
      OK(cudaStreamWaitEvent(side, done[i - 1], 0));
      OK(cudaMemcpyAsync(x[i], x[i - 1], BYTES, cudaMemcpyDefault, side));
    }
    count_call<<<1, 1, 0, side>>>();
    add_slowly<<<ALL, 0, side>>>(x[i], 10);
    add_calls<<<ALL, 0, side>>>(x[i]);
    done[i] = event_after(side);
  }
  OK(cudaEventSynchronize(done[2]));
  OK(DRIVER(cuCtxDestroy)(contexts[1]));
  EXPECT(holds(x[2], 33));
}
