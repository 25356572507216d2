// One kernel for each form of an instruction. A name starts with what the kernel is meant to be found to do.
#include <hip/hip_runtime.h>

typedef unsigned long long u64;

#define KERNEL(name, T) extern "C" __global__ void name(T *global, T *out, T value, bool is_shared)
#define SHARED(T) __shared__ T shared[64]; shared[threadIdx.x] = out[threadIdx.x]; __syncthreads()
#define KEEP_SHARED __syncthreads(); global[threadIdx.x] = shared[threadIdx.x]

// An atomic in each space, with its result discarded and with its result used.
#define ATOMIC(discarded, used, name, T, function, ...)                                                   \
    KERNEL(discarded##_global_##name, T) { function(global + threadIdx.x, __VA_ARGS__); }                 \
    KERNEL(used##_used_global_##name, T) { out[threadIdx.x] = function(global + threadIdx.x, __VA_ARGS__); } \
    KERNEL(discarded##_shared_##name, T) { SHARED(T); function(shared + threadIdx.x / 2, __VA_ARGS__); KEEP_SHARED; } \
    KERNEL(used##_used_shared_##name, T) { SHARED(T); out[threadIdx.x] = function(shared + threadIdx.x / 2, __VA_ARGS__); } \
    KERNEL(discarded##_generic_##name, T) { SHARED(T); function((is_shared ? shared : global) + threadIdx.x / 2, __VA_ARGS__); KEEP_SHARED; }

// For the whole system, a minimum or a maximum is a loop of compare-and-swap.
#define RELAXED_ON_DEVICE __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT

ATOMIC(float, float, add_f32, float, atomicAdd, value)
ATOMIC(float, float, add_f64, double, atomicAdd, value)
ATOMIC(steady, ordered, add_u32, unsigned, atomicAdd, value)
ATOMIC(steady, ordered, add_u64, u64, atomicAdd, value)
ATOMIC(steady, ordered, min_i32, int, __hip_atomic_fetch_min, value, RELAXED_ON_DEVICE)
ATOMIC(steady, ordered, max_u64, u64, __hip_atomic_fetch_max, value, RELAXED_ON_DEVICE)
ATOMIC(steady, ordered, and_b32, unsigned, atomicAnd, value)
ATOMIC(steady, ordered, or_b32, unsigned, atomicOr, value)
ATOMIC(steady, ordered, xor_b32, unsigned, atomicXor, value)
// The compiler may make a plain store of an exchange whose result is discarded.
ATOMIC(any, ordered, exchange_b32, unsigned, atomicExch, value)
ATOMIC(ordered, ordered, cas_b32, unsigned, atomicCAS, 1, value)
ATOMIC(ordered, ordered, cas_b64, u64, atomicCAS, 1, value)

KERNEL(steady_arithmetic, float) { SHARED(float); shared[threadIdx.x ^ 1] += value * blockIdx.x; KEEP_SHARED; }
KERNEL(steady_shuffle, int) { *out = __shfl_xor(global[threadIdx.y], 1); }
KERNEL(steady_division, double) { *out = *global / value; }
KERNEL(steady_mode, unsigned) { *out = __builtin_amdgcn_s_getreg(1 | 7 << 11); }
KERNEL(clock_place, unsigned) { *out = __builtin_amdgcn_s_getreg(4 | 8 << 6 | 3 << 11); }
KERNEL(clock_shader, u64) { *out = clock64(); }
KERNEL(clock_constant_rate, u64) { *out = __builtin_amdgcn_s_memrealtime(); }
KERNEL(float_before_clock, float) { *out = clock64(); atomicAdd(global, value); }
KERNEL(clock_before_ordered, int) { *out = atomicAdd(global, clock64()); }

// The decoder does not know these two. The second is in numbers, since its syntax differs between compilers.
KERNEL(ordered_append, int) { asm volatile("ds_append %0" : "=v"(*out)); }
KERNEL(steady_load_to_lds, int) { asm volatile(".long 0xe0511000, 0x80000000" ::: "memory"); }
