// Two streams that only pauses keep in order. Each first uses its own half of one buffer, which is no race. Then they share
// memory in the way that argv[1] names, unless that is `halves`.
#include <unistd.h>

#include <string>

#include "support.h"

__global__ void add_to_half(int *x, int half, int by) { x[half * N / 2 + I] += by; }

int main(int argc, char **argv) {
  std::string way = argc > 1 ? argv[1] : "halves";
  int *x = filled(1), *sum = filled(0), *host = pinned();
  cudaStream_t first = stream(), second = stream();
  add_to_half<<<N / 512, 256, 0, first>>>(x, 0, 6);   // 1
  add_to_half<<<N / 512, 256, 0, second>>>(x, 1, 6);  // 2
  OK(cudaDeviceSynchronize());

  add_to_half<<<N / 512, 256, 0, first>>>(x, 0, 0);   // 3
  add_from<<<ALL, 0, first>>>(sum, x);                // 4
  usleep(300000);
  if (way == "overwrite") add<<<ALL, 0, second>>>(x, 1);  // 5
  if (way == "copy") OK(cudaMemcpyAsync(host, sum, BYTES, cudaMemcpyDeviceToHost, second));
  OK(cudaDeviceSynchronize());
  EXPECT(holds(sum, 7));
}
