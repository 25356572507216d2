// Hands out blocks of one allocation, and marks them: PROGRAM CASE.
#include <dlfcn.h>
#include <hip/hip_runtime.h>
#include <nvtx3/nvToolsExtMem.h>

#include <cstdio>
#include <string>
#include <vector>

constexpr size_t POOL_BYTES = 1 << 20;
enum Type : uint64_t { F32 = 3, U8 = 6, I32 = 9, F8E4M3 = 14 };

static char *pool;

// What gpureel_mark_tensor sends. The library that has it is tested with the packages.
static void send(uint32_t request, std::vector<uint64_t> words, std::string name) {
  auto obey = (void (*)(uint32_t, const void *, size_t, void *))dlsym(RTLD_DEFAULT, "gpureel_hooks_obey");
  uint64_t reply[256];
  name.insert(0, (const char *)words.data(), 8 * words.size());
  obey(request, name.data(), name.size(), reply);
}

template <class T> static T *mark(size_t offset, Type type, uint64_t rows, uint64_t columns, const char *name) {
  send(9, {(uint64_t)(pool + offset), rows * columns * sizeof(T), type, 2, rows, columns}, name);
  return (T *)(pool + offset);
}

static void unmark(void *block) { send(10, {(uint64_t)block, 0, 0, 0}, ""); }

__global__ void count(float *x) { x[threadIdx.x] = threadIdx.x; }
__global__ void fill(int *x, int value) { x[threadIdx.x] = value; }
__global__ void add(float *sum, const float *x, int shift) { sum[threadIdx.x] = x[threadIdx.x + shift] + 0.5f; }
__global__ void spoil(float *x) { x[21] = sqrtf(-x[21]); }
__global__ void root_of_negative(float *out, const float *x) { out[threadIdx.x] = sqrtf(-1 - x[threadIdx.x]); }
__global__ void spoil_byte(unsigned char *x) { x[9] = 0x7f; }
__global__ void stamp(float *x) { x[3] = (float)(clock64() & 0xfffff); }
extern "C" __global__ void triton_poi_fused_add_0(float *x) { x[threadIdx.x] += 1; }

static void read_back(const void *block, size_t bytes) {
  std::vector<char> host(bytes);
  (void)hipMemcpy(host.data(), block, bytes, hipMemcpyDeviceToHost);
}

// Each kernel has the launch number that is written beside it.
static void typed() {
  float *x = mark<float>(0, F32, 4, 16, "x"), *beyond = mark<float>(256, F32, 4, 16, "beyond");
  int *flags = mark<int>(4096, I32, 8, 8, "flags");
  count<<<1, 64>>>(x);                    // 1
  count<<<1, 64>>>(beyond);               // 2
  fill<<<1, 64>>>(flags, 0x7fc00000);     // 3: as a float, it would be a NaN
  unmark(flags);
  float *sum = mark<float>(4096, F32, 8, 8, "sum");
  add<<<1, 64>>>(sum, x, 0);              // 4
  add<<<1, 64>>>(sum, x, 8);              // 5: it reads on into the next tensor
  spoil<<<1, 1>>>(sum);                   // 6
  spoil_byte<<<1, 1>>>(mark<unsigned char>(8192, F8E4M3, 4, 4, "cache"));  // 7
  read_back(sum, 256);
}

// The graph's tensor has ended, and another has its block, when the graph runs.
static void graph() {
  hipStream_t stream;
  hipGraph_t captured;
  hipGraphExec_t executable;
  (void)hipStreamCreate(&stream);
  (void)hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal);
  float *inner = mark<float>(0, F32, 8, 8, "inner");
  count<<<1, 64, 0, stream>>>(inner);
  spoil<<<1, 1, 0, stream>>>(inner);
  unmark(inner);
  int *output = mark<int>(0, I32, 2, 32, "output");
  fill<<<1, 64, 0, stream>>>(output, 1);
  (void)hipStreamEndCapture(stream, &captured);
  (void)hipGraphInstantiate(&executable, captured, nullptr, nullptr, 0);
  for (int i = 0; i < 2; i++) (void)hipGraphLaunch(executable, stream);
  (void)hipStreamSynchronize(stream);
  read_back(output, 256);
}

// The NaN is harmless until another tensor gets its block, and is read before it is written.
static void left_over() {
  float *scratch = mark<float>(0, F32, 8, 8, "scratch");
  count<<<1, 64>>>(scratch);       // 1
  spoil<<<1, 1>>>(scratch);        // 2
  unmark(scratch);
  float *empty = mark<float>(0, F32, 8, 8, "empty"), *sum = mark<float>(4096, F32, 8, 8, "sum");
  add<<<1, 64>>>(sum, empty, 0);   // 3
  read_back(sum, 256);
}

// Each step's tensor gets the last one's block, and the same NaN.
static void rewritten() {
  float *x = mark<float>(4096, F32, 8, 8, "x");
  count<<<1, 64>>>(x);  // 1
  for (int step = 0; step < 3; step++) {
    float *roots = mark<float>(0, F32, 8, 8, "roots");
    root_of_negative<<<1, 64>>>(roots, x);  // 2 to 4
    if (step < 2) unmark(roots);
  }
  float *sum = mark<float>(8192, F32, 8, 8, "sum");
  add<<<1, 64>>>(sum, (float *)pool, 0);  // 5
  read_back(sum, 256);
}

// A NaN in the data goes through a workspace, and is gone by the end.
static void workspace() {
  float *batch = mark<float>(0, F32, 8, 8, "batch"), *out = mark<float>(4096, F32, 8, 8, "out");
  float *partial = (float *)mark<unsigned char>(8192, U8, 1, 256, "workspace");
  for (float value : {1.f, NAN, 2.f}) {
    std::vector<float> host(64, value);
    (void)hipMemcpy(batch, host.data(), 256, hipMemcpyHostToDevice);
    add<<<1, 64>>>(partial, batch, 0);  // 1, 3 and 5
    add<<<1, 64>>>(out, partial, 0);    // 2, 4 and 6
  }
  read_back(out, 256);
}

static void varying(size_t first, size_t values) {
  float *x = mark<float>(0, F32, 32, 2, "x");
  count<<<1, 64>>>(x);
  stamp<<<1, 1>>>(x);
  read_back(x + first, 4 * values);
}

static void nvtx() {
  nvtxDomainHandle_t domain = nvtxDomainCreateA("pool");
  nvtxMemVirtualRangeDesc_t whole = {POOL_BYTES, pool};
  nvtxMemHeapDesc_t heap = {NVTX_EXT_COMPATID_MEM, sizeof heap, 0, NVTX_MEM_HEAP_USAGE_TYPE_SUB_ALLOCATOR,
                            NVTX_MEM_TYPE_VIRTUAL_ADDRESS, sizeof whole, &whole};
  nvtxMemHeapHandle_t handle = nvtxMemHeapRegister(domain, &heap);
  nvtxMemVirtualRangeDesc_t blocks[] = {{1000, pool}, {2000, pool + 4096}, {500, pool + 8192}};
  nvtxMemRegionHandle_t handles[3];
  nvtxMemRegionsRegisterBatch_t given = {NVTX_EXT_COMPATID_MEM, sizeof given, NVTX_MEM_TYPE_VIRTUAL_ADDRESS, handle,
                                         3, sizeof blocks[0], blocks, handles};
  nvtxMemRegionsRegister(domain, &given);

  nvtxMemRegionNameDesc_t name = {NVTX_MEM_REGION_REF_TYPE_HANDLE, NVTX_MESSAGE_TYPE_ASCII};
  name.region.handle = handles[1], name.name.ascii = "keys";
  nvtxMemRegionsNameBatch_t named = {NVTX_EXT_COMPATID_MEM, sizeof named, 0, 1, sizeof name, &name};
  nvtxMemRegionsName(domain, &named);
  blocks[1].size = 3000;
  nvtxMemRegionsResizeBatch_t resized = {NVTX_EXT_COMPATID_MEM, sizeof resized, NVTX_MEM_TYPE_VIRTUAL_ADDRESS, 1, sizeof blocks[0], blocks + 1};
  nvtxMemRegionsResize(domain, &resized);
  nvtxMemRegionRef_t first = {pool};
  nvtxMemRegionsUnregisterBatch_t taken = {NVTX_EXT_COMPATID_MEM, sizeof taken, NVTX_MEM_REGION_REF_TYPE_POINTER, 1, sizeof first, &first};
  nvtxMemRegionsUnregister(domain, &taken);

  count<<<1, 64>>>((float *)(pool + 4096));
  nvtxMemHeapReset(domain, handle);
  count<<<1, 64>>>((float *)(pool + 4096));
  read_back(pool + 4096, 256);
}

// Its second kernel is named as those of torch.compile are.
static void compiled() {
  count<<<1, 64>>>((float *)pool);
  triton_poi_fused_add_0<<<1, 64>>>((float *)pool);
  read_back(pool, 256);
}

int main(int, char **arguments) {
  (void)hipMalloc(&pool, POOL_BYTES);
  std::string name = arguments[1];
  if (name == "typed") typed();
  if (name == "graph") graph();
  if (name == "left_over") left_over();
  if (name == "rewritten") rewritten();
  if (name == "workspace") workspace();
  if (name == "varying") varying(0, 64);
  if (name == "scalar") varying(3, 1);
  if (name == "nvtx") nvtx();
  if (name == "compiled") compiled();
  (void)hipFree(pool);
  puts("ok");
}
