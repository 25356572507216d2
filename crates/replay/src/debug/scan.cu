// Hashes blocks of device memory, and says which may hold a NaN. One source serves both vendors, and needs no header.
typedef unsigned long long u64;

// What `wanted` asks for, and `found` has.
enum { USUAL_NAN = 1, ANY_NAN = 2, INFINITE = 4, WITHOUT_POINTERS = 8 };

static __device__ unsigned word_at(const unsigned char *start, u64 bytes, u64 at) {
  if (at + 4 <= bytes && (u64)start % 4 == 0) return *(const unsigned *)(start + at);
  unsigned word = 0;
  for (int i = 0; i < 4 && at + i < bytes; i++) word |= (unsigned)start[at + i] << 8 * i;
  return word;
}

static __device__ bool is_wanted_half(unsigned half, unsigned wanted) {
  unsigned size = half & 0x7fff;
  if (wanted & USUAL_NAN && (half == 0x7fff || size == 0x7e00 || size == 0x7fc0)) return true;
  return wanted & INFINITE && (size == 0x7c00 || size == 0x7f80);
}

// Any bits turn up in the low halves of wider values, so a half counts only beside 32 that are moderate or special.
static __device__ bool is_among_halves(const unsigned char *start, u64 bytes, u64 at) {
  bool before = at > 0, after = at + 4 < bytes;
  for (u64 distance = 4; distance <= 128; distance += 4) {
    unsigned left = distance <= at ? word_at(start, bytes, at - distance) >> 10 & 31 : 0;
    unsigned right = word_at(start, bytes, at + distance) >> 10 & 31;
    before &= left < 25 || left == 31, after &= right < 25 || right == 31;
  }
  return before || after || bytes <= 4;
}

// `blocks` has each block's address and length, and `found`, which begins as zeros, its hash and its count of suspects.
// Words that are zero add nothing to a hash.
extern "C" __global__ void scan(const u64 *blocks, u64 *found, unsigned wanted) {
  const unsigned char *start = (const unsigned char *)blocks[2 * blockIdx.x];
  u64 bytes = blocks[2 * blockIdx.x + 1], hash = 0, suspects = 0;
  for (u64 at = 8 * threadIdx.x; at < bytes; at += 8 * blockDim.x) {
    unsigned words[2] = {word_at(start, bytes, at), word_at(start, bytes, at + 4)};
    u64 mixed = (u64)words[1] << 32 | words[0];
    if (mixed == 0 || (wanted & WITHOUT_POINTERS && words[1] >> 12 == 7)) continue;
    mixed = (mixed ^ mixed >> 31) * (0x9e3779b97f4a7c15ull + 2 * at);
    mixed = (mixed ^ mixed >> 29) * 0xbf58476d1ce4e5b9ull;
    hash += mixed ^ mixed >> 32;

    for (int i = 0; i < 2 && wanted & (USUAL_NAN | ANY_NAN | INFINITE); i++) {
      unsigned word = words[i], size = word & 0x7fffffff;
      if ((word & 0x7c000000) != 0x7c000000 && (word & 0x7c00) != 0x7c00) continue;
      suspects += wanted & ANY_NAN || (wanted & USUAL_NAN && (word == 0x7fffffff || size == 0x7fc00000 || size == 0x7ff80000)) ||
                  (wanted & INFINITE && (size == 0x7f800000 || size == 0x7ff00000)) ||
                  ((is_wanted_half(word >> 16, wanted) || is_wanted_half(word & 0xffff, wanted)) &&
                   is_among_halves(start, bytes, at + 4 * i));
    }
  }
  if (hash) atomicAdd(&found[2 * blockIdx.x], hash);
  if (suspects) atomicAdd(&found[2 * blockIdx.x + 1], suspects);
}
