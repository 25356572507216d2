// One pinned buffer carries data from buffer to buffer, again and again, with no wait between the copies.
#include "support.h"

int main() {
  int *first = pinned(), *second = pinned(), *x = filled(0), *y = filled(0);
  cudaStream_t side = stream();
  set(first, 1000);
  add_slowly<<<ALL, 0, side>>>(x, 1);
  for (int round = 0; round < 3; round++) {
    // The last word stays as the host wrote it.
    OK(cudaMemcpyAsync(first, x, BYTES - 4, cudaMemcpyDeviceToHost, side));
    OK(cudaMemcpyAsync(y, first, BYTES, cudaMemcpyHostToDevice, side));
    add_from<<<ALL, 0, side>>>(x, y);
  }
  OK(cudaMemcpyAsync(second, x, BYTES, cudaMemcpyDeviceToHost, side));
  OK(cudaStreamSynchronize(side));
  EXPECT(second[0] == 8 && second[N - 1] == 3001);
}
