// A kernel whose result never reaches the host. The memory ends as the first argument says, or with the process.
// With a second argument the result is the clock, which no replay can match.
#include <cstring>

#include "support.h"

__global__ void stamp(int *x) { x[I] = clock64(); }

int main(int argc, char **argv) {
  auto ends_by = [&](const char *way) { return argc > 1 && !strcmp(argv[1], way); };
  cudaStream_t side = stream();
  int *x;
  OK(ends_by("pool") ? cudaMallocAsync((void **)&x, BYTES, side) : cudaMalloc(&x, BYTES));
  if (argc > 2) stamp<<<ALL, 0, side>>>(x);
  else add<<<ALL, 0, side>>>(x, 1);
  if (!ends_by("free")) OK(cudaStreamSynchronize(side));
  if (ends_by("free")) OK(cudaFree(x));
  if (ends_by("pool")) {
    OK(cudaFreeAsync(x, side));
    OK(cudaStreamSynchronize(side));
  }
  if (ends_by("reset")) OK(cudaDeviceReset());
}
