// Turns each case of arithmetic.hip into a kernel on the device, and on the host into samples with their
// expected results. The host prints "kernel uniform float_bits ulps count", then four 64-bit words a sample.
#include <hip/hip_runtime.h>

#include <cfenv>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <limits>
#include <random>
#include <vector>

using u8 = uint8_t; using u16 = uint16_t; using u32 = uint32_t; using u64 = uint64_t;
using i8 = int8_t; using i16 = int16_t; using i32 = int32_t; using i64 = int64_t;
using f16 = _Float16; using f32 = float; using f64 = double;
typedef u16 u16x2 __attribute__((ext_vector_type(2)));
typedef i16 i16x2 __attribute__((ext_vector_type(2)));
typedef f16 f16x2 __attribute__((ext_vector_type(2)));
typedef f32 f32x2 __attribute__((ext_vector_type(2)));

#define BOTH __host__ __device__ static inline __attribute__((always_inline))

template <class T> BOTH T from_bits(u64 bits) { T value; __builtin_memcpy(&value, &bits, sizeof value); return value; }
template <class T> BOTH u64 to_bits(T value) { u64 bits = 0; __builtin_memcpy(&bits, &value, sizeof value); return bits; }

#define FUNCTION(name, R, T, ...) BOTH R name##_of(T a, T b, T c) { return __VA_ARGS__; }

#ifdef __HIP_DEVICE_COMPILE__

#define EITHER(device, ...) (device)

#define KERNEL(kernel, name, T, uniform, ulps) \
  extern "C" __global__ void kernel(u64 *__restrict__ out, const u64 *__restrict__ in) { \
    u32 i = __builtin_amdgcn_workgroup_id_x(); \
    if (!uniform) i = 64 * i + __builtin_amdgcn_workitem_id_x(); \
    const u64 *own = in + 4 * i; \
    out[i] = to_bits(name##_of(from_bits<T>(own[0]), from_bits<T>(own[1]), from_bits<T>(own[2]))); \
  }

#else

#define EITHER(device, ...) (__VA_ARGS__)

#define KERNEL(kernel, name, T, uniform, ulps) static bool kernel##_printed = print(#kernel, name##_of, uniform, ulps);

// The width of each number in a T, and how many bits of fraction it has if it is floating-point.
struct Format { int bits, fraction; };
template <class T> constexpr Format format = {8 * sizeof(T), 0};
template <> constexpr Format format<u16x2> = {16, 0};
template <> constexpr Format format<i16x2> = {16, 0};
template <> constexpr Format format<f16> = {16, 10};
template <> constexpr Format format<f16x2> = {16, 10};
template <> constexpr Format format<f32> = {32, 23};
template <> constexpr Format format<f32x2> = {32, 23};
template <> constexpr Format format<f64> = {64, 52};

static std::mt19937_64 generator;

static std::vector<u64> edges(Format f) {
  u64 sign = 1ull << (f.bits - 1), all = sign | (sign - 1), unit = 1ull << f.fraction;
  u64 infinity = sign - unit, one = infinity >> 1 & infinity, half = 1ull << f.bits / 2;
  std::vector<u64> positive = {0, 1, 2, 3, 7, 16, 31, 32, 63, 64, 255, 1 << 23, 1 << 24, half - 1, half, sign - 1, sign};
  if (f.fraction)
    positive = {0, 1, unit - 1, unit, unit + 1, one - unit - 1, one - unit, one - 1, one, one + 1, one + unit / 2,
                one + unit + unit / 4, one + unit + unit / 2, one + f.fraction * unit - 1, infinity - unit,
                infinity - 1, infinity, infinity + unit / 2};
  std::vector<u64> both;
  for (u64 value : positive) both.insert(both.end(), {value & all, (f.fraction ? value | sign : -value) & all});
  return both;
}

// Half are any bits. The others are small integers, or floating-point numbers not far from 1. No NaN signals.
static u64 any(Format f) {
  u64 sign = 1ull << (f.bits - 1), all = sign | (sign - 1), unit = 1ull << f.fraction, infinity = sign - unit;
  u64 bits = generator() & all;
  if (generator() & 1) return f.fraction && (bits & ~sign) > infinity ? bits | unit / 2 : bits;
  if (!f.fraction) return (generator() & 1 ? -(bits >> generator() % f.bits) : bits >> generator() % f.bits) & all;
  return (bits & ~infinity) + (infinity >> 1 & infinity) + (generator() % 16 - 8) * unit;
}

// Every pair of edge values comes first, with a third at random.
template <class R, class T> bool print(const char *kernel, R (*function)(T, T, T), bool uniform, int ulps) {
  const size_t count = uniform ? 1536 : 4096;
  const Format f = format<T>;
  const auto edge = edges(f);
  const size_t n = edge.size();
  printf("%s %d %d %d %zu\n", kernel, uniform, format<R>.fraction ? format<R>.bits : 0, ulps, count);
  for (size_t i = 0; i < count; i++) {
    u64 sample[4] = {edge[i % n], edge[i / n % n], edge[generator() % n]};
    for (int k = 0; k < 3; k++) {
      if (i >= n * n) sample[k] = any(f);
      if (f.bits < 8 * sizeof(T)) sample[k] |= (i % 2 ? any(f) : edge[generator() % n]) << f.bits;
    }
    sample[3] = to_bits(function(from_bits<T>(sample[0]), from_bits<T>(sample[1]), from_bits<T>(sample[2])));
    fwrite(sample, sizeof sample, 1, stdout);
  }
  return true;
}

int main() {}

#endif

// An expression of `a`, `b` and `c`, which are of type T, that gives an R to within so many last places.
#define NEAR(name, R, T, ulps, ...) FUNCTION(name, R, T, __VA_ARGS__) KERNEL(name##_vector, name, T, false, ulps)
#define EXACT(name, R, T, ...) NEAR(name, R, T, 0, __VA_ARGS__)
// One whose operands are the same in all lanes.
#define SCALAR(name, R, T, ...) FUNCTION(name, R, T, __VA_ARGS__) KERNEL(name##_scalar, name, T, true, 0)
#define INTEGER(name, R, T, ...) EXACT(name, R, T, __VA_ARGS__) KERNEL(name##_scalar, name, T, true, 0)
