// Pinned memory that is made by the calls for virtual memory, as NCCL's is. Any argument leaves the host no access to it.
#include "support.h"

int main(int argc, char **) {
  constexpr size_t PAGE = 2 << 20;
  int *x = filled(1);
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_HOST_NUMA;
  CUmemAccessDesc access[] = {{{CU_MEM_LOCATION_TYPE_DEVICE}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE},
                              {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE}};
  CUdeviceptr base;
  CUmemGenericAllocationHandle memory;
  OK(DRIVER(cuMemAddressReserve)(&base, PAGE, 0, 0, 0));
  OK(DRIVER(cuMemCreate)(&memory, PAGE, &properties, 0));
  OK(DRIVER(cuMemMap)(base, PAGE, 0, memory, 0));
  OK(DRIVER(cuMemSetAccess)(base, PAGE, &access[0], 1));
  int *host = (int *)base;
  if (argc > 1) {
    add_from<<<ALL>>>(host, x);
    return cudaDeviceSynchronize();
  }

  OK(DRIVER(cuMemSetAccess)(base, PAGE, &access[1], 1));
  set(host, 4);
  add_from<<<ALL>>>(x, host);
  add_from<<<ALL>>>(host, x);
  OK(cudaDeviceSynchronize());
  EXPECT(host[7] == 9);
  OK(DRIVER(cuMemUnmap)(base, PAGE));
  OK(DRIVER(cuMemRelease)(memory));
  EXPECT(holds(x, 5));
}
