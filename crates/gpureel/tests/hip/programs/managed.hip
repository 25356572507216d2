// __managed__ variables: the program's own, and with a code object's path, those of this same source as a module.
#include <hip/hip_runtime.h>

#include "gpu.h"

#define EXPECT(condition) \
  if (!(condition)) printf("line %d: not %s\n", __LINE__, #condition), exit(1)
extern "C" __attribute__((weak)) int roctxRangePushA(const char *), roctxRangePop();

__managed__ int values[64], step = 5;
extern "C" __global__ void advance(int *out) { out[threadIdx.x] = values[threadIdx.x] += step; }

__global__ void constant(int *out) { out[threadIdx.x] = 28; }

#if HIP_VERSION >= 70200000 && !defined(__HIP_DEVICE_COMPILE__)
// HIP otherwise leaves the variables in pageable memory, which a GPU can reach only with HMM.
__attribute__((constructor(101))) static void load_at_once() { setenv("HIP_ENABLE_DEFERRED_LOADING", "0", 1); }
#endif

static void in_module(const char *path, int *out) {
  hipModule_t module;
  hipFunction_t kernel;
  void *arguments[] = {&out};
  CHECK(hipModuleLoad(&module, path));
  CHECK(hipModuleGetFunction(&kernel, module, "advance"));
  for (int launch = 1; launch < 3; launch++) {
    CHECK(hipModuleLaunchKernel(kernel, 1, 1, 1, 64, 1, 1, 0, nullptr, arguments, nullptr));
    EXPECT(download(out, 64)[9] == 5 * launch);
  }
  CHECK(hipModuleUnload(module));
}

int main(int argc, char **argv) {
  int *out = allocate<int>(64), devices;
  // This comes before any code is loaded.
  CHECK(hipMemsetAsync(values, 1, 8));
  advance<<<1, 64>>>(out);
  CHECK(hipDeviceSynchronize());
  EXPECT(values[1] == 0x01010106 && values[9] == 5);

  step = 2;
  if (roctxRangePushA) roctxRangePushA("second");
  advance<<<1, 64>>>(out);
  CHECK(hipMemcpy(out, values, 4, hipMemcpyDefault));
  EXPECT(download(out, 64)[9] == 7);
  if (roctxRangePushA) roctxRangePop();

  int ten = 10;
  CHECK(hipMemcpy(&step, &ten, 4, hipMemcpyDefault));
  CHECK(hipGetDeviceCount(&devices));
  CHECK(hipSetDevice(devices - 1));
  advance<<<1, 64>>>(out = allocate<int>(64));
  EXPECT(download(out, 64)[9] == 17 && values[9] == 17);

  for (int load = 0; argc > 1 && load < 2; load++) in_module(argv[1], out);
  advance<<<1, 64>>>(out);
  EXPECT(download(out, 64)[9] == 27);

  // ROCm 6 with one GPU frees the variables here, and ROCm 5 keeps them.
  CHECK(hipDeviceReset());
  if (HIP_VERSION_MAJOR == 5) step = 1, advance<<<1, 64>>>(out = allocate<int>(64));
  else constant<<<1, 64>>>(out = allocate<int>(64));
  EXPECT(download(out, 64)[9] == 28);
  puts("ok");
}
