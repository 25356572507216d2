// One pinned buffer, rewritten for each upload.
#include "support.h"

__global__ void accumulate(int *total, const int *x) { total[I] = total[I] * 3 + x[I]; }

int main() {
  int *total = filled(0), *x = filled(0), *host = pinned(), expected = 0;
  cudaStream_t side = stream();
  for (int round = 1; round <= 5; expected = expected * 3 + round++) {
    for (int i = 0; i < N; i++) host[i] = round;
    OK(cudaMemcpyAsync(x, host, BYTES, cudaMemcpyHostToDevice, side));
    accumulate<<<ALL, 0, side>>>(total, x);
    OK(cudaStreamSynchronize(side));
  }
  EXPECT(holds(total, expected));
}
