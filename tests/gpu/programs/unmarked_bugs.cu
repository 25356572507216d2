// The bugs of `pool_bugs` in plain allocations. The GPU does not fault, since an allocation is rounded up.
#include <string>

#include "support.h"

int main(int argc, char **argv) {
  std::string bug = argc > 1 ? argv[1] : "none";
  size_t bytes = bug == "overrun" ? 1000 * sizeof(int) : BYTES;
  int *x, first;
  OK(cudaMalloc(&x, bytes));
  if (bug != "unwritten") OK(cudaMemset(x, 0, bytes));
  add<<<ALL>>>(x, 1);
  OK(cudaMemcpy(&first, x, sizeof first, cudaMemcpyDeviceToHost));
}
