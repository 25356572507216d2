// Kernels for all but arithmetic. Every argument has 64 bits, and the first is where results go.
#include <hip/hip_runtime.h>

using u32 = unsigned;
using u64 = unsigned long long;
typedef u32 u32x2 __attribute__((ext_vector_type(2)));
typedef u32 u32x4 __attribute__((ext_vector_type(4)));
typedef u32 u32x32 __attribute__((ext_vector_type(32)));

#define KERNEL extern "C" __global__ void
#define CALLED __device__ __attribute__((noinline))
#define ID (blockIdx.x * blockDim.x + threadIdx.x)

// Work-items and workgroups.

KERNEL positions(u32 *out, u64 size_x, u64 size_y, u64 size_z, u64 width, u64 height) {
  u32 x = blockIdx.x * size_x + threadIdx.x, y = blockIdx.y * size_y + threadIdx.y, z = blockIdx.z * size_z + threadIdx.z;
  out[(z * height + y) * width + x] += 1 + (x | y << 8 | z << 16);
}

KERNEL scan(u32 *out) {
  __shared__ u32 sums[1024];
  sums[threadIdx.x] = ID;
  for (u32 step = 1; step < blockDim.x; step *= 2) {
    __syncthreads();
    u32 before = threadIdx.x >= step ? sums[threadIdx.x - step] : 0;
    __syncthreads();
    sums[threadIdx.x] += before;
  }
  out[ID] = sums[threadIdx.x];
}

KERNEL early_exit(u32 *out) {
  __shared__ u32 values[128];
  if (threadIdx.x >= 128) return;
  values[threadIdx.x] = threadIdx.x;
  __syncthreads();
  out[threadIdx.x] = values[127 - threadIdx.x];
}

// Clang 15 cannot compile the library's reductions without optimising them.
#ifdef __OPTIMIZE__
KERNEL votes(u32 *out) { out[ID] = __syncthreads_count(threadIdx.x % 3 == 0); }
#endif

// Memory.

template <class T> __device__ u32 reversed(u32 seed) {
  extern __shared__ __attribute__((aligned(16))) char dynamic[];
  T *values = (T *)dynamic;
  __syncthreads();
  values[threadIdx.x] = T(seed), values[threadIdx.x + 64] = T(seed + 1);
  __syncthreads();
  T sum = values[63 - threadIdx.x] + values[127 - threadIdx.x];
  u32 low = 0;
  __builtin_memcpy(&low, &sum, sizeof sum < 4 ? sizeof sum : 4);
  return low;
}

KERNEL shared_widths(u32 *out) {
  u32 seed = 0x01010101 * threadIdx.x, *own = out + 5 * threadIdx.x;
  own[0] = reversed<signed char>(seed), own[1] = reversed<short>(seed), own[2] = reversed<u32>(seed);
  own[3] = reversed<u64>(seed), own[4] = reversed<u32x4>(seed);
}

struct __attribute__((packed)) Odd { signed char a; short b; u32 c; u64 d; u32x4 e; unsigned char f[2]; };

CALLED void bump(Odd *odd) { odd->a -= 1, odd->b -= odd->a, odd->c += odd->b, odd->d += odd->c, odd->e += odd->f[1]; }

// One function reaches all three segments through flat pointers, none of them aligned.
KERNEL unaligned(Odd *out) {
  __shared__ Odd shared[64];
  u32 i = threadIdx.x;
  Odd own[2];
  bump(&out[i]);
  shared[i] = out[i];
  bump(&shared[i]);
  own[i % 2] = shared[i];
  bump(&own[i % 2]);
  out[i] = own[i % 2];
}

KERNEL private_array(u32 *out, u64 count) {
  u32 words[200];
  unsigned char bytes[200];
  for (u32 k = 0; k < count; k++) words[k] = k * ID, bytes[k] = k + ID;
  out[ID] = words[ID * 7 % count] + bytes[ID * 11 % count];
}

KERNEL indexed_registers(u32 *out, u64 index) {
  u32x32 values;
#pragma unroll
  for (u32 k = 0; k < 32; k++) values[k] = k * ID;
  values[index] += 1000;
  out[ID] = values[index + 1] + values[ID % 32];
}

// More values are live than there are vector registers.
KERNEL __launch_bounds__(64) spills(volatile u32 *out) {
  u32 values[300];
#pragma unroll
  for (u32 k = 0; k < 300; k++) values[k] = out[64 + threadIdx.x + k];
  u32 hash = 0;
#pragma unroll
  for (u32 k = 0; k < 300; k++) out[threadIdx.x] = hash = hash * 31 + values[299 - k];
}

__device__ u32x2 buffer_load(u32x4 resource, u32 offset, u32, u32) __asm("llvm.amdgcn.raw.buffer.load.v2i32");
__device__ void buffer_store(u32 value, u32x4 resource, u32 offset, u32, u32) __asm("llvm.amdgcn.raw.buffer.store.i32");

KERNEL bounded_buffer(u32 *out, u64 in, u64 bytes) {
  u32x4 resource = {u32(in), u32(in >> 32), u32(bytes), 0x20000};
  u32x2 pair = buffer_load(resource, 4 * ID + 4, 0, 0);
  __syncthreads();
  buffer_store(4 * ID, resource, 4 * ID, 0, 0);
  out[ID] = pair.x + pair.y;
}

KERNEL shifted_buffer(u32 *out, u64 in, u64 bytes) {
  u32x4 resource = {u32(in), u32(in >> 32), u32(bytes), 0x20000};
  out[ID] = buffer_load(resource, 4 * ID, /* scalar offset */ 8, 0).x;
}

// A compiler does not rely on the other half of the register, but rocBLAS's assembly does.
KERNEL half_loads(u32 *out, u64 in) {
  u32 low = ~0u, high = ~0u;
  asm volatile("global_load_short_d16 %0, %2, off\n global_load_sbyte_d16_hi %1, %2, off\n s_waitcnt vmcnt(0)"
               : "+&v"(low), "+&v"(high) : "v"(in));
  out[0] = low, out[1] = high;
}

// Reads shared and private memory that it has written only if `fill` is not zero.
KERNEL leftovers(u32 *out, u64 fill) {
  __shared__ volatile u32 shared[64];
  volatile u32 own[64];
  if (fill) shared[ID] = fill, own[ID] = fill;
  out[ID] = shared[ID], out[64 + ID] = own[ID];
}

__device__ u32 variable = 40;
__constant__ u32 constants[4] = {2, 3, 5, 7};

KERNEL variables(u32 *out) { out[ID] = variable + constants[ID % 4]; }

// Atomics.

struct Totals { u64 wide, wide_max; double real; float single; u32 add, min, max, all, any, parity, up, down, swapped, looped; int low; };

__device__ __forceinline__ void accumulate(Totals &t, u32 i) {
  atomicAdd(&t.wide, u64(i) << 30), atomicMax(&t.wide_max, u64(i) << 32), atomicAdd(&t.real, 0.5), atomicAdd(&t.single, 2.0f);
  atomicSub(&t.add, i), atomicMin(&t.min, i + 5), atomicMax(&t.max, i), atomicAnd(&t.all, ~(1 << i % 7)), atomicOr(&t.any, i);
  atomicXor(&t.parity, i * i), atomicInc(&t.up, 9), atomicDec(&t.down, 9), atomicMin(&t.low, 3 - int(i));
  atomicAdd(&t.looped, atomicExch(&t.swapped, 1));
  for (u32 seen = 0, old = 1; seen != old;) old = seen, seen = atomicCAS(&t.looped, old, old + 2);
}

KERNEL global_atomics(Totals *out) { accumulate(*out, ID); }

KERNEL shared_atomics(Totals *out) {
  __shared__ Totals totals;
  if (ID == 0) totals = *out;
  __syncthreads();
  accumulate(totals, ID);
  __syncthreads();
  if (ID == 0) *out = totals;
}

KERNEL count(u32 *out) { atomicAdd(out, 1); }

// Lanes.

KERNEL shuffles(u32 *out) {
  u32 lane = threadIdx.x, value = 100 + lane, *own = out + 12 * lane;
  own[0] = __shfl(value, 5), own[1] = __shfl_up(value, 3), own[2] = __shfl_down(value, 2, 16), own[3] = __shfl_xor(value, 33);
  own[4] = __builtin_amdgcn_ds_permute(4 * (lane + 1), value);
  own[5] = __builtin_amdgcn_ds_swizzle(value, 0x101f), own[6] = __builtin_amdgcn_ds_swizzle(value, 0x801b);
  own[7] = __builtin_amdgcn_readlane(value, 40), own[8] = __lane_id();
  if (lane % 3 == 2) {
    own[9] = __builtin_amdgcn_readfirstlane(value);
    own[10] = __popcll(__ballot(lane > 31));
    own[11] = __all(lane > 1) | __any(lane == 3) << 1;
  }
}

#define DPP(old, value, control, rows, banks, fill) u32(__builtin_amdgcn_update_dpp(old, value, control, rows, banks, fill))

KERNEL data_parallel(u32 *out) {
  u32 value = 100 + threadIdx.x, *own = out + 8 * threadIdx.x;
  own[0] = DPP(7, value, 0x1b, 15, 15, false), own[1] = DPP(7, value, 0x102, 15, 15, true), own[2] = DPP(7, value, 0x123, 5, 15, false);
  own[3] = DPP(7, value, 0x138, 15, 15, false), own[4] = DPP(7, value, 0x134, 15, 6, false), own[5] = DPP(7, value, 0x140, 15, 15, false);
  own[6] = DPP(7, value, 0x141, 15, 15, false);
  // The usual prefix sum.
  value += DPP(0, value, 0x111, 15, 15, false), value += DPP(0, value, 0x112, 15, 15, false);
  value += DPP(0, value, 0x114, 15, 15, false), value += DPP(0, value, 0x118, 15, 15, false);
  value += DPP(0, value, 0x142, 10, 15, false), value += DPP(0, value, 0x143, 12, 15, false);
  own[7] = value;
}

// Control flow.

KERNEL collatz(u32 *out) {
  for (u32 n = ID + 1; n != 1; n = n % 2 ? 3 * n + 1 : n / 2) out[ID]++;
}

CALLED u32 fibonacci(u32 n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
CALLED u32 twice(u32 n) { return 2 * n; }
CALLED u32 square(u32 n) { return n * n; }
__device__ u32 (*functions[])(u32) = {fibonacci, twice, square};

KERNEL calls(u32 *out) { out[ID] = functions[ID % 3](ID % 13); }

CALLED u32 bottomless(volatile u32 *above) {
  volatile u32 own = *above + 1;
  return own ? bottomless(&own) + own : 0;
}

KERNEL overflow(u32 *out) { *out = bottomless(out); }

// Waiting.

KERNEL wait_for(volatile u32 *flags, u64 awaited, u64 raised) {
  flags[raised] = 1;
  while (!flags[awaited]) {}
  flags[raised] = 2;
}

KERNEL wait_for_last_wave(u32 *out) {
  __shared__ volatile u32 turn;
  u32 wave = __builtin_amdgcn_readfirstlane(threadIdx.x / 64);
  if (threadIdx.x == 0) turn = blockDim.x / 64 - 1;
  __syncthreads();
  while (turn != wave) {}
  if (threadIdx.x % 64 == 0) out[wave + 1] = atomicAdd(out, 1), turn = wave - 1;
}

KERNEL grid_barrier(u32 *out, u64 sleeps) {
  __shared__ volatile bool open;
  if (threadIdx.x == 0) atomicAdd(out, 1);
  do {
    if (sleeps) __builtin_amdgcn_s_sleep(1);
    __syncthreads();
    if (threadIdx.x == 0) open = *(volatile u32 *)out == gridDim.x;
    __syncthreads();
  } while (!open);
  if (threadIdx.x == 0) out[1 + blockIdx.x] = *(volatile u32 *)out;
}

KERNEL clocks(u32 *out, u64 ticks) {
  u64 start = __builtin_amdgcn_s_memtime(), real_start = __builtin_amdgcn_s_memrealtime();
  while (__builtin_amdgcn_s_memrealtime() - real_start < ticks) {}
  *out = __builtin_amdgcn_s_memtime() - start;
}

KERNEL interrupt(u32 *, u64 payload) { __builtin_amdgcn_s_sendmsg(1, __builtin_amdgcn_readfirstlane(payload)); }

// Stopping.

KERNEL copy(u32 *out, const u32 *in) { out[ID] = in[ID]; }

KERNEL jump(u32 *out, u32 (*function)(u32)) { *out = function(1); }

KERNEL stop(u32 *out, u64 how) {
  *out = 1;
  if (how == 1) __builtin_trap();
  if (how == 2) asm volatile("v_cubeid_f32 v0, v1, v2, v3" ::: "v0");
  if (how == 3) asm volatile(".long 0xd3c30000, 0xd3c30000");
  *(volatile u32 *)out = 2;
}
