// A kernel reads the host's ordinary memory, where the system allows that.
#include "support.h"

int main() {
  int *x = filled(1);
  std::vector<int> host(N, 2);
  int is_allowed = 0;
  OK(cudaDeviceGetAttribute(&is_allowed, cudaDevAttrPageableMemoryAccess, 0));
  printf("allowed=%d\n", is_allowed);
  if (!is_allowed) return 0;
  add_from<<<ALL>>>(x, host.data());
  EXPECT(holds(x, 3));
}
