// Compiles a kernel at run time for whatever GPU there is, and runs it.
#include "gpu.h"

// Not every stack has hiprtc's header.
extern "C" {
int hiprtcCreateProgram(void **, const char *, const char *, int, const char **, const char **);
int hiprtcCompileProgram(void *, int, const char **);
int hiprtcGetCodeSize(void *, size_t *);
int hiprtcGetCode(void *, char *);
}

int main() {
  const char *source = R"(extern "C" __global__ void triple(int *values) { values[threadIdx.x] *= 3; })";
  void *program;
  size_t bytes;
  if (hiprtcCreateProgram(&program, source, "triple.hip", 0, nullptr, nullptr)) return 1;
  if (hiprtcCompileProgram(program, 0, nullptr) || hiprtcGetCodeSize(program, &bytes)) return 2;
  std::vector<char> code(bytes);
  if (hiprtcGetCode(program, code.data())) return 3;

  hipModule_t module;
  hipFunction_t triple;
  CHECK(hipModuleLoadData(&module, code.data()));
  CHECK(hipModuleGetFunction(&triple, module, "triple"));
  int *values = upload(std::vector<int>{1, 2, 3, 4});
  void *arguments[] = {&values};
  CHECK(hipModuleLaunchKernel(triple, 1, 1, 1, 4, 1, 1, 0, nullptr, arguments, nullptr));
  return verdict("hiprtc", download(values, 4), {3, 6, 9, 12});
}
