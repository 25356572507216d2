// Memory is offered to other processes, which could then write it.
#include "support.h"

int main() {
  int *x = filled(0);
  cudaIpcMemHandle_t handle;
  OK(cudaIpcGetMemHandle(&handle, x));
  add<<<ALL>>>(x, 1);
  EXPECT(holds(x, 1));
}
