// Cases whose calls and work are known, chosen by the first argument. Each prints "ok" if its result is right.
#include "gpu.h"

#include <dlfcn.h>

#include <chrono>
#include <fstream>
#include <iterator>
#include <map>
#include <string>

#define EXPECT(condition) \
  if (!(condition)) printf("line %d: not %s\n", __LINE__, #condition), exit(1)

// ROCm 5.2 exports only this mangled form.
hipError_t hipExtModuleLaunchKernel(hipFunction_t, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t, size_t,
                                    hipStream_t, void **, void **, hipEvent_t, hipEvent_t, uint32_t);

using Values = std::vector<int>;
constexpr int N = 1024;
constexpr size_t BYTES = N * sizeof(int), LARGE = 5 << 20;
static const char *module_path;

__device__ int table[N];

extern "C" __global__ void add(int *x, int by) { x[thread_index()] += by; }

extern "C" __global__ void add_slowly(int *x) {
  for (long long start = clock64(); clock64() - start < 50000000;) {}
  x[thread_index()] += 1;
}

extern "C" __global__ void shaped(char tag, int *x, short scale) {
  extern __shared__ int tile[];
  int lane = threadIdx.y * blockDim.x + threadIdx.x, lanes = blockDim.x * blockDim.y;
  int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  tile[lane] = lane * scale + gridDim.z + tag;
  __syncthreads();
  x[block * lanes + lane] = tile[lanes - 1 - lane];
}

extern "C" __global__ void tell_time(long long *time) { *time = clock64(); }

static int *zeros() { return upload(Values(N)); }

template <class T> static T *pinned(size_t bytes) {
  void *host;
  CHECK(hipHostMalloc(&host, bytes, 0));
  return (T *)host;
}

static void calls() {
  int *x, *huge;
  Values host(N);
  CHECK(hipMalloc(&x, BYTES));
  EXPECT(hipMalloc(&huge, 1ull << 50) == hipErrorOutOfMemory);
  CHECK(hipMemset(x, 0, BYTES));
  add<<<4, 256>>>(x, 1);
  shaped<<<dim3(2, 3, 4), dim3(16, 2, 1), 128>>>(1, x, 2);
  CHECK(hipMemcpy(host.data(), x, BYTES, hipMemcpyDeviceToHost));
  CHECK(hipFree(x));
  for (int i = 0; i < N; i++) EXPECT(host[i] == (i < 768 ? (31 - i % 32) * 2 + 5 : 1));
}

// Every way of moving data, small and large, in two streams.
static void work() {
  char *a = allocate<char>(LARGE), *b = allocate<char>(LARGE), *locked = pinned<char>(LARGE);
  std::vector<char> pageable(LARGE, 1);
  hipStream_t side;
  hipEvent_t done;
  CHECK(hipStreamCreateWithFlags(&side, hipStreamNonBlocking));
  CHECK(hipEventCreate(&done));
  for (size_t bytes : {size_t(12), size_t(70001), LARGE}) {
    CHECK(hipMemcpy(a, pageable.data(), bytes, hipMemcpyHostToDevice));
    CHECK(hipMemcpy(locked, a, bytes, hipMemcpyDeviceToHost));
    CHECK(hipMemcpyAsync(b, locked, bytes, hipMemcpyHostToDevice, side));
    add<<<1, 3, 0, side>>>((int *)b, 1);
    CHECK(hipEventRecord(done, side));
    CHECK(hipStreamWaitEvent(nullptr, done, 0));
    CHECK(hipMemcpyAsync(a, b, bytes, hipMemcpyDeviceToDevice));
    CHECK(hipMemsetAsync(b + 1, 7, bytes - 1));
    add<<<1, 3>>>((int *)a, 1);
    CHECK(hipMemcpyAsync(locked, b, bytes, hipMemcpyDeviceToHost));
    CHECK(hipMemcpy(pageable.data(), a, bytes, hipMemcpyDeviceToHost));
    EXPECT(locked[bytes - 1] == 7);
  }
  EXPECT(pageable[0] == 7);
  CHECK(hipMemcpyToSymbol(HIP_SYMBOL(table), pageable.data(), 40, 8));
  CHECK(hipMemcpyFromSymbol(locked, HIP_SYMBOL(table), 44, 4));
  CHECK(hipMemsetD16((hipDeviceptr_t)(a + 2), 0x0102, 33));
  CHECK(hipMemsetD32((hipDeviceptr_t)(a + 68), 0x01020304, 100));
  EXPECT(download((int *)a, N)[17] == 0x01020304);
}

// Fills of 101, 102 and more bytes, each through another way to find the function.
static void found() {
  using Fill = hipError_t (*)(void *, int, size_t);
  int *x = zeros();
  void *hip = dlopen("libamdhip64.so", RTLD_NOW);
  EXPECT(hip);
  CHECK(((Fill)dlsym(hip, "hipMemset"))(x, 1, 101));
  CHECK(((Fill)dlsym(RTLD_DEFAULT, "hipMemset"))(x, 1, 102));
  CHECK(((Fill)dlsym(hip, "hipMemset_spt"))(x, 1, 103));
  EXPECT(!dlsym(hip, "hipNoSuchFunction") && dlerror());
  using Ask = hipError_t (*)(const char *, void **, int, uint64_t, void *);
  if (auto ask = (Ask)dlsym(RTLD_DEFAULT, "hipGetProcAddress")) {
    void *function;
    CHECK(ask("hipMemset", &function, 603, 0, nullptr));
    CHECK(((Fill)function)(x, 1, 104));
    CHECK(ask("hipGetDeviceProperties", &function, 603, 0, nullptr));
    std::vector<char> properties(1 << 16);
    CHECK(((hipError_t(*)(void *, int))function)(properties.data(), 0));
  }
  // With the headers of ROCm 6 and later, this is hipGetDevicePropertiesR0600.
  hipDeviceProp_t properties;
  CHECK(hipGetDeviceProperties(&properties, 0));
  CHECK(hipDeviceSynchronize());
}

// Prints what each call gives, and the last error after it. It runs without a GPU too.
static void errors() {
#define SHOW(call) \
  { int given = (call); printf("%s: %d %d\n", #call, given, hipPeekAtLastError()); }
  int count = 0, *x = nullptr, *huge, *host = nullptr;
  hipStream_t side = nullptr;
  Values pageable(N);
  SHOW(hipGetDeviceCount(&count));
  SHOW(hipMalloc(&x, BYTES));
  SHOW(hipHostMalloc(&host, BYTES));
  SHOW(hipStreamCreateWithFlags(&side, hipStreamNonBlocking));
  SHOW(hipMalloc(&huge, 1ull << 50));
  SHOW(hipGetLastError());
  SHOW(hipMemcpy(x, pageable.data(), BYTES, hipMemcpyHostToDevice));
  SHOW(hipSetDevice(99));
  if (count > 0) SHOW((add_slowly<<<1, 1, 0, side>>>(x), 0));
  SHOW(hipMemcpyAsync(host, x, BYTES, hipMemcpyDeviceToHost, side));
  SHOW(hipStreamQuery(nullptr));
  SHOW(hipSetDevice(99));
  SHOW(hipMemcpyAsync(x, x, 0, hipMemcpyDeviceToDevice, nullptr));
  SHOW(hipSetDevice(99));
  SHOW(hipMemcpy(nullptr, x, BYTES, hipMemcpyDeviceToHost));
  SHOW(hipFree(nullptr));
  SHOW(hipGetLastError());
  SHOW(hipStreamSynchronize(side));
  SHOW(hipFree(pageable.data()));
  SHOW(hipGetLastError());
  SHOW(hipFree(x));
}

// The module is loaded from a file, unloaded, and loaded again from memory. The last grid is ragged.
static void modules() {
  int *x = zeros(), by = 1;
  std::ifstream file(module_path, std::ios::binary);
  std::vector<char> image(std::istreambuf_iterator<char>(file), {});
  for (int round = 0; round < 2; round++) {
    hipModule_t module;
    hipFunction_t function;
    hipDeviceptr_t variable;
    size_t bytes;
    CHECK(round ? hipModuleLoadData(&module, image.data()) : hipModuleLoad(&module, module_path));
    CHECK(hipModuleGetFunction(&function, module, "add_scaled"));
    CHECK(hipModuleGetGlobal(&variable, &bytes, module, "scale"));
    int scale = 100;
    if (!round) CHECK(hipMemcpyHtoD(variable, &scale, bytes));
    void *arguments[] = {&x, &by};
    CHECK(hipModuleLaunchKernel(function, 4, 1, 1, 256, 1, 1, 0, nullptr, arguments, nullptr));
    struct { int *x, by; } packed{x, 2};
    size_t size = sizeof packed;
    void *extra[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, &packed, HIP_LAUNCH_PARAM_BUFFER_SIZE, &size, HIP_LAUNCH_PARAM_END};
    if (round) CHECK(hipExtModuleLaunchKernel(function, 300, 1, 1, 256, 1, 1, 0, nullptr, nullptr, extra, nullptr, nullptr, 0));
    CHECK(hipDeviceSynchronize());
    CHECK(hipModuleUnload(module));
  }
  Values host = download(x, N);
  for (int i = 0; i < N; i++) EXPECT(host[i] == (i < 300 ? 109 : 103));
}

// More launches than the queue has room for, behind a slow one.
static void backlog() {
  setenv("ROC_AQL_QUEUE_SIZE", "64", 1);
  int *x = zeros();
  add_slowly<<<1, 1>>>(x);
  for (int launch = 0; launch < 300; launch++) add<<<1, 1>>>(x, 1);
  EXPECT(download(x, 1)[0] == 301);
}

// Copies to and from registered memory, by the address that the GPU has for it.
static void alias() {
  Values host(N, 5);
  int *x = zeros(), *seen;
  CHECK(hipHostRegister(host.data(), BYTES, hipHostRegisterMapped));
  CHECK(hipHostGetDevicePointer((void **)&seen, host.data(), 0));
  EXPECT(seen != host.data());
  CHECK(hipMemcpy(x, seen, BYTES, hipMemcpyDefault));
  add<<<4, 256>>>(x, 1);
  CHECK(hipMemcpy(seen, x, BYTES, hipMemcpyDefault));
  EXPECT(host == Values(N, 6));
  CHECK(hipHostUnregister(host.data()));
}

// HIP submits the work on a thread of its own.
static void deferred() {
  setenv("AMD_DIRECT_DISPATCH", "0", 1);
  // HIP 7 makes small copies with a kernel, whose size only a call can tell.
  setenv("GPU_FORCE_BLIT_COPY_SIZE", "0", 1);
  calls();
}

static void clock_reading() {
  long long *time = allocate<long long>(8);
  for (int launch = 0; launch < 8; launch++) tell_time<<<1, 1>>>(time + launch);
  EXPECT(download(time, 8)[7] != 0);
}

// One plain launch, a graph of two kernels and a copy that is launched twice, and another plain launch.
static void graph() {
  int *x = zeros();
  hipStream_t side;
  hipGraph_t graph;
  hipGraphExec_t ready;
  CHECK(hipStreamCreate(&side));
  add<<<4, 256, 0, side>>>(x, 1);
  CHECK(hipStreamBeginCapture(side, hipStreamCaptureModeGlobal));
  add<<<2, 256, 0, side>>>(x, 10);
  add<<<3, 256, 0, side>>>(x, 100);
  CHECK(hipMemcpyAsync(x + 900, x, 64, hipMemcpyDeviceToDevice, side));
  CHECK(hipStreamEndCapture(side, &graph));
  CHECK(hipGraphInstantiate(&ready, graph, nullptr, nullptr, 0));
  for (int round = 0; round < 2; round++) CHECK(hipGraphLaunch(ready, side));
  add<<<1, 256, 0, side>>>(x, 1000);
  CHECK(hipStreamSynchronize(side));
  EXPECT(download(x, 1)[0] == 1221);
}

extern "C" __global__ void ncclDevKernel_Generic() {}
static void collective() {
  ncclDevKernel_Generic<<<1, 1>>>();
  CHECK(hipDeviceSynchronize());
}

template <int AT> __global__ void stamp(int *x) { x[10 * AT] = clock64(); }
static void varying() {
  int *x = zeros();
  for (int launch = 1; launch <= 1200; launch++) {
    if (launch == 701) stamp<1><<<1, 1>>>(x);
    else if (launch == 1103) stamp<2><<<1, 1>>>(x);
    else add<<<1, 64>>>(x, 1);
  }
  EXPECT(download(x, 1)[0] == 1198);
}

static void remapped() {
#if HIP_VERSION_MAJOR > 5
  constexpr size_t PAGE = 2 << 20;
  hipMemAllocationProp properties{};
  properties.type = hipMemAllocationTypePinned, properties.location.type = hipMemLocationTypeDevice;
  hipMemAccessDesc access{properties.location, hipMemAccessFlagsProtReadWrite};
  hipMemGenericAllocationHandle_t memory;
  char *base;
  CHECK(hipMemAddressReserve((void **)&base, 4 * PAGE, 0, nullptr, 0));
  CHECK(hipMemCreate(&memory, PAGE, &properties, 0));
  for (int round = 1; round <= 3; round++) {
    int *x = (int *)(base + round % 2 * 2 * PAGE);
    CHECK(hipMemMap(x, PAGE, 0, memory, 0));
    CHECK(hipMemSetAccess(x, PAGE, &access, 1));
    add<<<1, 256>>>(x, 5);
    EXPECT(download(x, 1)[0] == 5 * round);
    CHECK(hipMemUnmap(x, PAGE));
  }
  CHECK(hipMemRelease(memory));
#endif
}

// Three times, a mark and two launches.
extern "C" __attribute__((weak)) void roctxMarkA(const char *);
static void marks() {
  int *x = upload(Values(256));
  for (int launch = 0; launch < 6; launch++) {
    if (launch % 2 == 0) roctxMarkA("tick");
    add<<<1, 256>>>(x, 1);
  }
  EXPECT(download(x, 1)[0] == 6);
}

int main(int argc, char **argv) {
  std::map<std::string, void (*)()> cases{{"calls", calls},     {"work", work},           {"found", found}, {"errors", errors},
                                          {"modules", modules}, {"clock", clock_reading}, {"graph", graph}, {"backlog", backlog},
                                          {"alias", alias}, {"deferred", deferred}, {"collective", collective}, {"remapped", remapped},
                                          {"varying", varying}, {"marks", marks}};
  module_path = argv[argc - 1];
  cases.at(argv[1])();
  return puts("ok"), 0;
}
