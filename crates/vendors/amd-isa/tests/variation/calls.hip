// Kernels that call functions which are not inlined. A name starts with what the kernel is meant to be found to do.
#include <hip/hip_runtime.h>

#define FUNCTION __device__ __attribute__((noinline)) void

FUNCTION add(float *to) { atomicAdd(to, 1.0f); }
FUNCTION twice(float *to) { add(to); add(to + 1); }
FUNCTION store(float *to) { *to = 1.0f; }
FUNCTION stamp(float *to) { *to = clock64(); }
FUNCTION take(float *to) { to[1] = atomicAdd((int *)to, 1); }
FUNCTION ends_in_call(float *to) { stamp(to + 1); }
FUNCTION descend(float *to, int depth) {
    if (depth > 0) descend(to + 1, depth - 1);
    take(to);
}

__device__ void (*table[])(float *) = {store, add};

extern "C" __global__ void float_call(float *to) { add(to); }
extern "C" __global__ void float_nested_call(float *to) { twice(to); }
extern "C" __global__ void steady_call(float *to) { store(to); }
extern "C" __global__ void steady_leaf(float *to) { *to = 2.0f; }
extern "C" __global__ void clock_tail_call(float *to) { ends_in_call(to); }
extern "C" __global__ void ordered_recursion(float *to, int depth) { descend(to, depth); }
extern "C" __global__ void float_through_pointer(float *to, int which) { table[which](to); }
extern "C" __global__ void float_through_argument(float *to, void (*function)(float *)) { (to ? store : function)(to); }
