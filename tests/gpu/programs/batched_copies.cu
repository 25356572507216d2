// Copies in both directions, in one call each.
#include "support.h"

int main() {
  int *hosts[2] = {pinned(), pinned()}, *devices[2] = {filled(0), filled(0)};
  set(hosts[0], 1), set(hosts[1], 2);
  size_t sizes[2] = {BYTES, BYTES}, first = 0;
  cudaMemcpyAttributes in_order{cudaMemcpySrcAccessOrderStream};
  cudaStream_t side = stream();
  OK(cudaMemcpyBatchAsync((void **)devices, (const void **)hosts, sizes, 2, &in_order, &first, 1, side));
  add_from<<<ALL, 0, side>>>(devices[0], devices[1]);
  OK(cudaStreamSynchronize(side));
  OK(cudaMemcpyBatchAsync((void **)hosts, (const void **)devices, sizes, 2, &in_order, &first, 1, side));
  OK(cudaStreamSynchronize(side));
  EXPECT(hosts[0][N - 1] == 3 && hosts[1][0] == 2);
}
