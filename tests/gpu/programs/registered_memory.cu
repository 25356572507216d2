// The program's own memory is registered, and reached through a structure and through a table in device memory.
#include "support.h"

struct Source { char tag; const int *values; };
__global__ void add_wrapped(int *x, Source source) { x[I] += source.values[I]; }
__global__ void add_listed(int *x, const int **table) { x[I] += (*table)[I]; }

int main() {
  int *x = filled(0), *hosts[2], *devices[2];
  for (int i : {0, 1}) {
    hosts[i] = (int *)aligned_alloc(4096, 1 << 20);
    OK(cudaHostRegister(hosts[i], BYTES, cudaHostRegisterMapped));
    OK(cudaHostGetDevicePointer((void **)&devices[i], hosts[i], 0));
  }
  const int **table = (const int **)filled(0);
  OK(cudaMemcpy(table, &devices[1], sizeof(int *), cudaMemcpyHostToDevice));
  for (int round = 1; round <= 2; round++) {
    set(hosts[0], round), set(hosts[1], round * 10);
    add_wrapped<<<ALL>>>(x, Source{'s', devices[0]});
    add_listed<<<ALL>>>(x, table);
    OK(cudaDeviceSynchronize());
  }
  for (int *host : hosts) OK(cudaHostUnregister(host));
  EXPECT(holds(x, 33));
}
