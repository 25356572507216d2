// Memory that is mapped twice, copied across a seam, and moved to another address.
#include "support.h"

#include <cuda.h>

int main() {
  constexpr size_t PAGE = 2 << 20;
  OK(cudaFree(nullptr));
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUdeviceptr base;
  OK(DRIVER(cuMemAddressReserve)(&base, 64 * PAGE, 0, 0, 0));
  auto map = [&](int page, CUmemGenericAllocationHandle memory) {
    OK(DRIVER(cuMemMap)(base + page * PAGE, PAGE, 0, memory, 0));
    OK(DRIVER(cuMemSetAccess)(base + page * PAGE, PAGE, &access, 1));
    return (int *)(base + page * PAGE);
  };

  CUmemGenericAllocationHandle a, b;
  OK(DRIVER(cuMemCreate)(&a, PAGE, &properties, 0));
  OK(DRIVER(cuMemCreate)(&b, PAGE, &properties, 0));
  map(0, a);
  int *seam = map(1, b) - N / 2;
  // The first of c's mappings is made usable only after the second has been written.
  CUmemGenericAllocationHandle c;
  OK(DRIVER(cuMemCreate)(&c, PAGE, &properties, 0));
  OK(DRIVER(cuMemMap)(base + 50 * PAGE, PAGE, 0, c, 0));
  OK(cudaMemset(map(51, c), 1, BYTES));
  OK(cudaDeviceSynchronize());
  OK(DRIVER(cuMemSetAccess)(base + 50 * PAGE, PAGE, &access, 1));
  EXPECT(holds((int *)(base + 50 * PAGE), 0x01010101));

  OK(DRIVER(cuMemRelease)(a));
  OK(cudaMemset(seam, 0, BYTES));
  OK(cudaMemset(seam + N, 0, BYTES));
  add<<<ALL>>>(seam, 5);
  EXPECT(holds(seam, 5));

  int *alias = map(40, b) + N / 2;
  add<<<ALL>>>(alias, 9);
  EXPECT(holds(seam + N, 9));
  OK(DRIVER(cuMemUnmap)(base, 2 * PAGE));
  EXPECT(holds(map(0, b) + N / 2, 9));
}
