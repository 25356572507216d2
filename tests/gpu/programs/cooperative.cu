// A cooperative launch, whose blocks meet twice. Without that, each would read what another has already changed.
#include "support.h"

#ifdef __HIP__
// This is all that HIP's header of cooperative groups does here, and not every package has it.
extern "C" __device__ void __ockl_grid_sync();
#  define MEET() __ockl_grid_sync()
#else
#  include <cooperative_groups.h>
#  define MEET() cooperative_groups::this_grid().sync()
#endif

// The cooperative kernel reads what a plain one has written here, and the reverse.
__device__ int step, last;

__global__ void number(int *x) { x[I] = I, step = 1; }

__global__ void add_last(int *x) { x[I] += last; }

__global__ void mirror_twice(int *x) {
  for (int round = 0; round < 2; round++) {
    int mirrored = x[N - 1 - I];
    MEET();
    x[I] = mirrored + step;
    MEET();
  }
  x[I] -= I;
  last = 5;
}

int main() {
  int *x = filled(0);
  void *arguments[] = {&x};
  cudaStream_t side = stream();
  number<<<ALL, 0, side>>>(x);
  OK(cudaLaunchCooperativeKernel((void *)mirror_twice, N / 256, 256, arguments, 0, side));
  add_last<<<ALL, 0, side>>>(x);
  OK(cudaStreamSynchronize(side));
  EXPECT(holds(x, 7));
}
