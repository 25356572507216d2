// Modules and libraries that each define a different kernel of one name, and that come and go.
#include "support.h"

#include <cuda.h>

#include <string>

static std::string adding(int by) {
  return ".version 7.0\n.target sm_75\n.address_size 64\n"
         ".visible .entry step(.param .u64 x) {\n"
         "  .reg .b32 i, v; .reg .b64 p;\n"
         "  ld.param.u64 p, [x]; mov.u32 i, %tid.x; mad.wide.u32 p, i, 4, p;\n"
         "  ld.u32 v, [p]; mad.lo.s32 v, v, 10, " + std::to_string(by) + "; st.u32 [p], v; ret;\n}\n";
}

int main() {
  int *x = filled(0);
  void *arguments[] = {&x};
  auto launch = [&](CUfunction kernel) { OK(DRIVER(cuLaunchKernel)(kernel, 1, 1, 1, N, 1, 1, 0, nullptr, arguments, nullptr)); };
  for (int round = 0; round < 2; round++) {
    CUmodule modules[2];
    CUlibrary libraries[2];
    CUfunction kernels[4];
    for (int i = 0; i < 2; i++) {
      OK(DRIVER(cuModuleLoadData)(&modules[i], adding(round * 4 + i + 1).c_str()));
      OK(DRIVER(cuLibraryLoadData)(&libraries[i], adding(round * 4 + i + 3).c_str(), 0, 0, 0, 0, 0, 0));
    }
    for (int i = 0; i < 2; i++) {
      OK(DRIVER(cuModuleGetFunction)(&kernels[i], modules[i], "step"));
      OK(DRIVER(cuLibraryGetKernel)((CUkernel *)&kernels[2 + i], libraries[i], "step"));
    }
    for (CUfunction kernel : kernels) launch(kernel);
    OK(cudaDeviceSynchronize());
    for (CUmodule module : modules) OK(DRIVER(cuModuleUnload)(module));
    for (CUlibrary library : libraries) OK(DRIVER(cuLibraryUnload)(library));
  }
  EXPECT(holds(x, 12345678));
}
