// Kernels that reach memory in each way that there is. Which addresses they reach never depends on their timing.
#include <hip/hip_runtime.h>
#include <signal.h>

#include <string>

#include "gpu.h"

#define I (blockIdx.x * blockDim.x + threadIdx.x)
#define CALLED __device__ __attribute__((noinline))
constexpr int WORDS = 1 << 16;

__global__ void shapes(int *x) {
  int block = blockIdx.x + 2 * blockIdx.y + 6 * blockIdx.z, thread = threadIdx.x + 7 * threadIdx.y + 35 * threadIdx.z;
  x[block * 128 + thread] += thread;
}

__global__ void widths(char *x) {
  x[I] += 1;
  ((short *)(x + 1024))[I] += 2;
  ((long long *)(x + 2048))[I] += 3;
  ((int4 *)(x + 4096))[I] = ((int4 *)(x + 8192))[127 - I];
}

__global__ void diverging(int *x) {
  for (int k = 0; k < I % 5; k++)
    if (I % 3 == k % 2) x[k * 512 + I] ^= k;
}

__global__ void atomics(int *x) {
  atomicAdd(x + I % 7, I);
  if (I % 2) atomicMax((unsigned long long *)(x + 64) + I % 3, (unsigned long long)I << 33);
}

CALLED void bump(int *any) { *any += 3; }

// One instruction reaches global, shared and private memory, each from some of its lanes.
__global__ void flat(int *x) {
  __shared__ int shared[96];
  int own[2] = {1, 2};
  shared[I] = I;
  bump(I % 3 == 0 ? x + I : I % 3 == 1 ? shared + I : own + I % 2);
  x[128 + I] = shared[I] + own[I % 2];
}

CALLED int first(const int *x) { return x[I]; }
CALLED int second(const int *x) { return x[I + 200] * 2; }
CALLED int deep(const int *x, int depth) { return depth ? deep(x + 1, depth - 1) * 3 ^ x[I] : 1; }
__device__ int (*const choices[])(const int *) = {first, second};

__global__ void calls(int *x) { x[1024 + I] = choices[I % 2](x) + deep(x, I % 4); }

__device__ int table[256];
__global__ void variable(int *x) { x[I] += table[255 - I]++; }

using Resource = int __attribute__((ext_vector_type(4)));
__device__ int buffer_load(Resource, int, int, int) __asm("llvm.amdgcn.raw.buffer.load.i32");
__device__ void buffer_store(int, Resource, int, int, int) __asm("llvm.amdgcn.raw.buffer.store.i32");

// The last lanes are past the buffer's end, and so reach nothing.
__global__ void buffers(int *x) {
  Resource resource = {int((size_t)x), int((size_t)x >> 32), 400, 0x00020000};
  buffer_store(buffer_load(resource, 4 * I + 8, 0, 0) + 1, resource, 4 * I + 8, 0, 0);
  x[512 + I] = buffer_load(resource, 4 * I, 200, 0) + buffer_load(resource, 4 * I, 404, 0);
}

// With its probes, the loop is too long for a branch.
__global__ void far(volatile int *x, int rounds) {
#define TEN(it) it it it it it it it it it it
  for (int round = 0; round < rounds; round++) { TEN(TEN(x[I] = x[I + 64]; x[I + 128] = round;)) }
}

__global__ void uniform(int *__restrict__ x, const int *__restrict__ from) { x[I] = from[blockIdx.x * 5]; }

__global__ void crowded(int *x) { asm volatile("" ::: "v255"); x[I] = 1; }
__global__ void wide(int *x) { asm volatile("" ::: "v127"); x[I] = 2; }
__global__ void past(int *x, long long by) { x[I + by] = 1; }
__global__ void spin(volatile int *x) { for (long long start = clock64(); clock64() - start < 60000000000LL;) {} }

int main(int, char **argv) {
  std::string which = argv[1];
  std::vector<int> host(WORDS);
  for (int i = 0; i < WORDS; i++) host[i] = i * 7 % 1009;
  int *x = upload(host);
  void *variable_address;
  CHECK(hipGetSymbolAddress(&variable_address, HIP_SYMBOL(table)));

  if (which == "all") {
    shapes<<<dim3(2, 3, 2), dim3(7, 5, 3)>>>(x);
    widths<<<1, 127>>>((char *)x);
    diverging<<<3, 100>>>(x);
    atomics<<<2, 70>>>(x);
    flat<<<1, 96>>>(x);
    calls<<<1, 80>>>(x);
    variable<<<1, 200>>>(x);
    buffers<<<1, 110>>>(x);
    far<<<1, 9>>>(x, 2);
    uniform<<<3, 65>>>(x, x + 4096);
  } else if (which == "skipped") {
    crowded<<<1, 64>>>(x);
    wide<<<1, 1024>>>(x);
    wide<<<1, 64>>>(x);
  } else if (which == "hung") {
    past<<<1, 1>>>(x, 0);
    CHECK(hipDeviceSynchronize());
    spin<<<1, 1>>>(x);
    for (int i = 0; i < 2; i++) past<<<1, 1>>>(x, 0);
    raise(SIGKILL);
  } else {
    // The rest of a small allocation's page is there, so that this goes unnoticed.
    past<<<1, 64>>>(allocate<int>(60), which == "fault" ? 1LL << 38 : 0);
  }
  long long sum = 0;
  for (int value : download(x, WORDS)) sum = (sum * 31 + value) % 1000003;
  printf("%lld %zu %zu\n", sum, (size_t)x, (size_t)variable_address);
}
