// Runs one recorded launch from its recorded input, and compares what it writes with the recorded output.
//
//   nvcc main.cu -o reproduce && ./reproduce
//   hipcc main.cu -o reproduce && ./reproduce     # if it was recorded on an AMD GPU
//
// An argument names the directory of the .bin files, which is this file's by default.
// The status is 0 if the output is identical, 1 if it differs or the launch faults, and 2 if it could not be run.
#include <dlfcn.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <string>
#include <vector>

using Bytes = std::vector<unsigned char>;
struct Span { uint64_t start, bytes; };
struct Setting { unsigned id; int64_t value; };
struct Variable { int module; const char *name; Span span; };

// KERNEL is in module KERNEL_MODULE of MODULES, whose machine code for ARCHITECTURE is in moduleN.bin.
// PARAMETERS divides ARGUMENTS. ALLOCATIONS and VARIABLES are the memory, at the addresses that the program had.
// input.bin has the bytes of INPUTS in turn, and expected.bin those of OUTPUTS. The rest of the allocations is zeros.
#include "launch.h"

static void fail(const std::string &why) {
  fprintf(stderr, "cannot run it: %s (it was recorded on %s)\n", why.c_str(), ARCHITECTURE);
  exit(2);
}

#define CHECK(call) \
  if (int error = (call)) fail(std::string(#call ": ") + describe(error))

// Where memory lay in the program, and where it lies here.
struct Move { uint64_t from, to, bytes; };
using Moves = std::vector<Move>;

static uint64_t moved(uint64_t address, const Moves &moves) {
  for (const Move &move : moves)
    if (address - move.from < move.bytes) return address - move.from + move.to;
  // A pointer may be to the end of a buffer.
  for (const Move &move : moves)
    if (address == move.from + move.bytes) return move.to + move.bytes;
  return address;
}

// Translates each aligned word that is a pointer.
static Bytes translated(Bytes bytes, uint64_t address, const Moves &moves) {
  for (size_t at = -address % 8; at + 8 <= bytes.size(); at += 8) {
    uint64_t word;
    memcpy(&word, &bytes[at], 8);
    word = moved(word, moves);
    memcpy(&bytes[at], &word, 8);
  }
  return bytes;
}

#ifdef __HIP__
#include <hip/hip_runtime.h>
// This needs the runtime's header before it.
#include <hip/hip_ext.h>

using Module = hipModule_t;
static std::string describe(int error) { return hipGetErrorString((hipError_t)error); }

static void begin() {
  CHECK(hipSetDevice(0));
#if HIP_VERSION_MAJOR >= 6
  for (Setting limit : LIMITS) CHECK(hipDeviceSetLimit((hipLimit_t)limit.id, limit.value));
#endif
}

static Module load(const Bytes &code) {
  Module module;
  CHECK(hipModuleLoadData(&module, code.data()));
  return module;
}

static uint64_t address_of(Module module, const char *name) {
  hipDeviceptr_t address;
  size_t bytes;
  CHECK(hipModuleGetGlobal(&address, &bytes, module, name));
  return (uint64_t)address;
}

static uint64_t allocate_zeros(uint64_t bytes) {
  void *address;
  CHECK(hipMalloc(&address, bytes));
  CHECK(hipMemset(address, 0, bytes));
  return (uint64_t)address;
}

static void upload(uint64_t to, const Bytes &from) { CHECK(hipMemcpy((void *)to, from.data(), from.size(), hipMemcpyHostToDevice)); }
static void download(Bytes &to, uint64_t from) { CHECK(hipMemcpy(to.data(), (void *)from, to.size(), hipMemcpyDeviceToHost)); }

// Gives the error with which the launch ended.
static int run(Module module, void **parameters, const Moves &) {
  hipFunction_t kernel;
  CHECK(hipModuleGetFunction(&kernel, module, KERNEL));
  CHECK(hipDeviceSynchronize());
  // The attributes are one word for a cooperative launch, or the threads of a grid that is no whole number of blocks.
  uint32_t threads[] = {GRID[0] * BLOCK[0], GRID[1] * BLOCK[1], GRID[2] * BLOCK[2]};
  if (LAUNCH_ATTRIBUTES.size() == sizeof threads) memcpy(threads, LAUNCH_ATTRIBUTES.data(), sizeof threads);
  if (LAUNCH_ATTRIBUTES.size() == 4) {
#if HIP_VERSION_MAJOR >= 6
    CHECK(hipModuleLaunchCooperativeKernel(kernel, GRID[0], GRID[1], GRID[2], BLOCK[0], BLOCK[1], BLOCK[2], SHARED_BYTES, 0, parameters));
#else
    fail("a cooperative launch needs ROCm 6 or later");
#endif
  } else {
    CHECK(hipExtModuleLaunchKernel(kernel, threads[0], threads[1], threads[2], BLOCK[0], BLOCK[1], BLOCK[2], SHARED_BYTES, 0, parameters, nullptr));
  }
  return hipDeviceSynchronize();
}
#else
#include <cuda.h>

// The driver is found at run time, so that building needs no flag. cuda.h maps most names to a version first.
#define QUOTE(text) #text
#define DRIVER(name) ((decltype(&name))driver_function(QUOTE(name)))

static void *driver_function(const char *name) {
  static void *driver = dlopen("libcuda.so.1", RTLD_NOW);
  void *function = driver ? dlsym(driver, name) : nullptr;
  if (!function) fail(driver ? std::string("NVIDIA's driver has no ") + name : "NVIDIA's driver is not installed");
  return function;
}

using Module = CUmodule;
static std::string describe(int error) {
  const char *text = nullptr;
  DRIVER(cuGetErrorString)((CUresult)error, &text);
  return text ? text : "error " + std::to_string(error);
}

static void begin() {
  CUcontext context;
  CHECK(DRIVER(cuInit)(0));
  CHECK(DRIVER(cuDevicePrimaryCtxRetain)(&context, 0));
  CHECK(DRIVER(cuCtxSetCurrent)(context));
  for (Setting limit : LIMITS) CHECK(DRIVER(cuCtxSetLimit)((CUlimit)limit.id, limit.value));
}

static Module load(const Bytes &code) {
  Module module;
  CHECK(DRIVER(cuModuleLoadData)(&module, code.data()));
  return module;
}

static uint64_t address_of(Module module, const char *name) {
  CUdeviceptr address;
  size_t bytes;
  CHECK(DRIVER(cuModuleGetGlobal)(&address, &bytes, module, name));
  return address;
}

static uint64_t allocate_zeros(uint64_t bytes) {
  CUdeviceptr address;
  CHECK(DRIVER(cuMemAlloc)(&address, bytes));
  CHECK(DRIVER(cuMemsetD8)(address, 0, bytes));
  return address;
}

static void upload(uint64_t to, const Bytes &from) { CHECK(DRIVER(cuMemcpyHtoD)(to, from.data(), from.size())); }
static void download(Bytes &to, uint64_t from) { CHECK(DRIVER(cuMemcpyDtoH)(to.data(), from, to.size())); }

// Gives the error with which the launch ended.
static int run(Module module, void **parameters, const Moves &moves) {
  CUfunction kernel;
  CHECK(DRIVER(cuModuleGetFunction)(&kernel, module, KERNEL));
  for (Setting attribute : FUNCTION_ATTRIBUTES) {
    // A value that was compiled in may not be set.
    int value;
    CHECK(DRIVER(cuFuncGetAttribute)(&value, (CUfunction_attribute)attribute.id, kernel));
    if (value != attribute.value) CHECK(DRIVER(cuFuncSetAttribute)(kernel, (CUfunction_attribute)attribute.id, attribute.value));
  }
  int most_shared;
  CHECK(DRIVER(cuFuncGetAttribute)(&most_shared, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, kernel));
  if ((int)SHARED_BYTES > most_shared) CHECK(DRIVER(cuFuncSetAttribute)(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, SHARED_BYTES));

  // Each attribute is its id, its length and its value.
  std::vector<CUlaunchAttribute> attributes;
  for (const unsigned char *at = LAUNCH_ATTRIBUTES.data(), *end = at + LAUNCH_ATTRIBUTES.size(); at < end;) {
    uint32_t head[2];
    memcpy(head, at, sizeof head);
    at += sizeof head;
    CUlaunchAttribute attribute = {};
    attribute.id = (CUlaunchAttributeID)head[0];
    memcpy(&attribute.value, translated(Bytes(at, at + head[1]), 0, moves).data(), head[1]);
    attributes.push_back(attribute);
    at += head[1];
  }
  CUlaunchConfig config = {GRID[0], GRID[1], GRID[2], BLOCK[0], BLOCK[1], BLOCK[2], SHARED_BYTES, nullptr, attributes.data(), (unsigned)attributes.size()};
  CHECK(DRIVER(cuStreamSynchronize)(nullptr));
  CHECK(DRIVER(cuLaunchKernelEx)(&config, kernel, parameters, nullptr));
  return DRIVER(cuStreamSynchronize)(nullptr);
}
#endif

static std::ifstream open_file(const std::string &path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) fail(path + " cannot be read");
  return file;
}

static Bytes read_next(std::ifstream &file, uint64_t count) {
  Bytes bytes(count);
  if (!file.read((char *)bytes.data(), count)) fail("a .bin file is too short");
  return bytes;
}

int main(int argc, char **argv) {
  std::string source = __FILE__;
  std::string folder = argc > 1 ? argv[1] + std::string("/") : source.substr(0, source.rfind('/') + 1);
  begin();
  // HIP goes on reading a module's code for as long as it is loaded.
  static std::vector<Bytes> code(MODULES);
  std::vector<Module> modules;
  for (int i = 0; i < MODULES; i++) {
    std::ifstream file = open_file(folder + "module" + std::to_string(i) + ".bin");
    code[i].assign(std::istreambuf_iterator<char>(file), {});
    modules.push_back(load(code[i]));
  }

  // Each allocation keeps its alignment, up to this much.
  const uint64_t ALIGNMENT = 4096;
  Moves forward, back;
  for (Span span : ALLOCATIONS) {
    uint64_t base = allocate_zeros(span.bytes + ALIGNMENT);
    forward.push_back({span.start, base + (span.start - base) % ALIGNMENT, span.bytes});
  }
  for (Variable variable : VARIABLES)
    forward.push_back({variable.span.start, address_of(modules[variable.module], variable.name), variable.span.bytes});
  for (Move move : forward) back.push_back({move.to, move.from, move.bytes});

  std::ifstream input = open_file(folder + "input.bin"), expected = open_file(folder + "expected.bin");
  for (Span span : INPUTS) upload(moved(span.start, forward), translated(read_next(input, span.bytes), span.start, forward));
  Bytes arguments = translated(ARGUMENTS, 0, forward);
  std::vector<void *> parameters;
  for (Span parameter : PARAMETERS) parameters.push_back(arguments.data() + parameter.start);

  if (*RECORDED_FAULT) printf("recorded: it faults: %s\n", RECORDED_FAULT), fflush(stdout);
  if (int error = run(modules[KERNEL_MODULE], parameters.data(), forward)) return printf("faulted: %s\n", describe(error).c_str()), 1;
  if (*RECORDED_FAULT) return puts("differs: it did not fault"), 1;

  unsigned long long compared = 0;
  for (Span span : OUTPUTS) {
    Bytes wanted = read_next(expected, span.bytes), found(span.bytes);
    download(found, moved(span.start, forward));
    found = translated(found, span.start, back);
    for (uint64_t at = 0; at < span.bytes; at++)
      if (found[at] != wanted[at])
        return printf("differs: the byte at %#llx is %#x, and not %#x\n", (unsigned long long)(span.start + at), found[at], wanted[at]), 1;
    compared += span.bytes;
  }
  printf("identical: %llu bytes of output\n", compared);
}
