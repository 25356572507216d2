// Expressions that the device and the host must agree on. cases.h comes before this file.

template <class T> BOTH T least(T a, T b) { return a < b ? a : b; }
template <class T> BOTH T most(T a, T b) { return a > b ? a : b; }
template <class T> BOTH T within(T x, T low, T high) { return least(most(x, low), high); }
template <class T> BOTH T saturated(i64 x) { return within<i64>(x, std::numeric_limits<T>::min(), std::numeric_limits<T>::max()); }
template <class T> BOTH u32 relations(T a, T b) {
  return (a < b) | (a <= b) << 1 | (a == b) << 2 | (a != b) << 3 | (a >= b) << 4 | (a > b) << 5 | !(a < b) << 6 | !(a >= b) << 7;
}

// Integers.

#define WIDTH(T) (8 * sizeof(T))
#define DIVISIBLE(T) (b != 0 && !(T(-1) < 0 && b == T(-1)))
#define INTEGERS(T) \
  INTEGER(add_##T, T, T, a + b + c) \
  INTEGER(subtract_##T, T, T, (a - b) ^ (17 - c)) \
  INTEGER(multiply_##T, T, T, a * b + c) \
  INTEGER(divide_##T, T, T, DIVISIBLE(T) ? a / b ^ a % b * 3 : 0) \
  INTEGER(by_constant_##T, T, T, a / 7 + b % 10 + c * 1000) \
  INTEGER(shift_##T, T, T, T(a << (b & (WIDTH(T) - 1))) ^ T(a >> (c & (WIDTH(T) - 1)))) \
  INTEGER(logic_##T, T, T, T((a & b) | (~a & c)) + T(~(a ^ b)) + T(~(b | c)) * T(a | ~c)) \
  INTEGER(order_##T, T, T, least(least(a, b), c) ^ most(most(a, b), c) * 3 ^ within<T>(a, 5, 99)) \
  INTEGER(compare_##T, u32, T, relations(a, b) << 8 | relations<T>(c, 255)) \
  INTEGER(overflow_##T, u32, T, ({ T r; __builtin_add_overflow(a, b, &r) | __builtin_sub_overflow(a, b, &r) << 1 | __builtin_mul_overflow(a, b, &r) << 2; })) \
  EXACT(to_f32_##T, f32, T, a) \
  EXACT(to_f64_##T, f64, T, a)
INTEGERS(u16) INTEGERS(i16) INTEGERS(u32) INTEGERS(i32) INTEGERS(u64) INTEGERS(i64)

INTEGER(bytes, u32, u32, u8(a >> 8) * u8(b >> 16) + i8(c >> 24) + (u8(a + b) << 16 | u16(c >> 16)))
INTEGER(absolute, i32, i32, (a < 0 ? -a : a) ^ i16(b) ^ i8(c))
INTEGER(high_u32, u32, u32, u64(a) * b >> 32)
INTEGER(high_i32, i32, i32, i64(a) * b >> 32)
INTEGER(high_u64, u64, u64, (unsigned __int128)a * b >> 64)
INTEGER(wide_mad, i64, i64, i64(i32(a)) * i32(b) + c)
INTEGER(mad_u24, u64, u32, u64(a & 0xffffff) * (b & 0xffffff) ^ ((a & 0xffffff) * (c & 0xffffff) + b))
INTEGER(mad_i24, i64, i32, i64(a << 8 >> 8) * (b << 8 >> 8) ^ ((a << 8 >> 8) * (c << 8 >> 8) + b))
INTEGER(fields, u32, u32, (a >> 5 & 0x7ff) + (i32(b) << 3 >> 20) + (c >> (a & 15) & ((1 << (b & 15)) - 1)))
INTEGER(shift_add, u32, u32, ((a << 2) + b) ^ ((b + c) << 3) ^ (c << 4 | a) ^ (((1 << (a & 31)) - 1) << (b & 31)))
INTEGER(rotate, u32, u32, __builtin_rotateright32(a, b) ^ __builtin_bswap32(c))
INTEGER(count_32, u32, u32, __builtin_popcount(a) | (b ? __builtin_clz(b) : 32) << 8 | (c ? __builtin_ctz(c) : 32) << 16)
INTEGER(count_64, u32, u64, __builtin_popcountll(a) | (b ? __builtin_clzll(b) : 64) << 8 | (c ? __builtin_ctzll(c) : 64) << 16)
INTEGER(reverse, u64, u64, __builtin_bitreverse64(a) ^ __builtin_bitreverse32(b))
INTEGER(literals, u64, u64, (a & 0xffffffff) + (b | 0xffffffff80000000) + (c == 0x80000000) + (i64(c) < -100000))
EXACT(saturate_u32, u32, u32, saturated<u32>(i64(a) + b) ^ (a > c ? a - c : 0))
EXACT(saturate_i32, i32, i32, saturated<i32>(i64(a) + b) ^ saturated<i32>(i64(a) - c))
EXACT(saturate_i16, i16, i16, saturated<i16>(a + b) ^ saturated<i16>(a - c))
EXACT(packed_u16, u16x2, u16x2, (a * b + c.yx) ^ (a - b) ^ (a << (c & 15)) ^ (b >> (c & 15)) ^ __builtin_elementwise_min(a, b) ^ __builtin_elementwise_max(a, c))
EXACT(packed_i16, i16x2, i16x2, (a.yy * b - 3) ^ (a >> (c & 15)) ^ __builtin_elementwise_min(a, b) ^ __builtin_elementwise_max(a, c.xx))

// Floating point. The host computes in a wider type where it has no exact way of its own.

#ifdef __HIP_DEVICE_COMPILE__
#define WIDE(x) (x)
#else
#define WIDE(x) (long double)(x)
#endif

#define FLOATS(T) \
  EXACT(add_##T, T, T, a + b) \
  EXACT(subtract_##T, T, T, -a - (b < 0 ? -b : b)) \
  EXACT(multiply_##T, T, T, a * -b) \
  EXACT(divide_##T, T, T, a / b) \
  EXACT(reciprocal_##T, T, T, T(1) / a) \
  EXACT(constants_##T, T, T, T(T(a * T(4)) + T(0.3)) * T(-0.5)) \
  EXACT(compare_##T, u32, T, relations(a, b) << 8 | __builtin_islessgreater(a, c) << 1 | __builtin_isunordered(b, c)) \
  EXACT(select_##T, T, T, a < b ? -c : a) \
  EXACT(to_i32_##T, i32, T, a > -0x1p31 && a < 0x1p31 ? i32(a) : 0) \
  EXACT(to_u32_##T, u32, T, a > -1 && a < 0x1p32 ? u32(a) : 0) \
  EXACT(to_i64_##T, i64, T, a > -0x1p63 && a < 0x1p63 ? i64(a) : 0) \
  EXACT(to_i16_##T, i16, T, a > -0x1p15 && a < 0x1p15 ? i16(a) : 0) \
  EXACT(to_f32_##T, f32, T, a) \
  EXACT(to_f64_##T, f64, T, a)
FLOATS(f16) FLOATS(f32) FLOATS(f64)

// Adding zero hides the sign of a zero, which fmin and fmax leave open and which Clang 15 loses in round.
#define ROUNDED(T) \
  EXACT(fma_##T, T, T, std::fma(a, b, c)) \
  EXACT(residue_##T, T, T, std::fma(a, b, -(a * b))) \
  EXACT(fma_constant_##T, T, T, std::fma(std::fma(a, T(1.7), b), c, T(2.9))) \
  EXACT(fmin_##T, T, T, fmin(fmin(a, b), c) + 0) \
  EXACT(fmax_##T, T, T, fmax(fmax(a, b), -fabs(c)) + 0) \
  EXACT(clamp_##T, T, T, fmin(fmax(a * b, T(0)), T(1)) + 0) \
  EXACT(median_##T, T, T, fmin(fmax(a + b, T(-2)), T(3)) + 0) \
  EXACT(floor_##T, T, T, floor(a)) EXACT(ceil_##T, T, T, ceil(a)) EXACT(trunc_##T, T, T, trunc(a)) \
  EXACT(rint_##T, T, T, rint(a)) EXACT(round_##T, T, T, round(a) + 0) EXACT(copysign_##T, T, T, copysign(a, b)) \
  EXACT(fmod_##T, T, T, fmod(a, b)) EXACT(remainder_##T, T, T, remainder(a, b) + 0) \
  EXACT(ldexp_##T, T, T, ldexp(a, i32(to_bits(b)) % (sizeof(T) == 4 ? 300 : 2200))) \
  EXACT(frexp_##T, T, T, ({ int e; T fraction = frexp(a, &e); fraction + 4 * e; })) \
  EXACT(classify_##T, u32, T, std::isnan(a) | std::isinf(a) << 1 | std::isfinite(a) << 2 | __builtin_isnormal(a) << 3)
ROUNDED(f32) ROUNDED(f64)

EXACT(narrow_f32, f16, f32, a)
EXACT(to_f16_i16, f16, i16, a)
EXACT(to_f16_u16, f16, u16, a)
EXACT(from_bytes, f32, u32, f32(u8(a)) + 3 * f32(u8(a >> 8)) + 5 * f32(u8(b >> 16)) + f32(c >> 24))
EXACT(fma_f16, f16, f16, EITHER(__builtin_fmaf16(a, b, c), f16(WIDE(a) * WIDE(b) + WIDE(c))))
EXACT(sqrt_f16, f16, f16, EITHER(__builtin_sqrtf16(a), f16(sqrtf(a))))
EXACT(floor_f16, f16, f16, EITHER(__builtin_floorf16(a), f16(floorf(a))))
EXACT(fmin_f16, f16, f16, EITHER(__builtin_fminf16(a, b), f16(fminf(a, b))) + f16(0))
EXACT(packed_add_f16, f16x2, f16x2, a.yx - b)
EXACT(packed_multiply_f16, f16x2, f16x2, (f16x2{a.x, -a.y}) * b.xx)
EXACT(packed_constant_f16, f16x2, f16x2, a + f16(2))
EXACT(packed_f32, f32x2, f32x2, (a.yx * b - c) * 2.0f + (f32x2{1, 0}))
EXACT(packed_fma_f32, f32x2, f32x2, (f32x2{fmaf(a.x, b.y, -c.x), fmaf(a.y, b.y, -c.y)}))
EXACT(mixed, f32, f16x2, fmaf(a.y, -fabsf(b.x), f32(c.x) * 3))
EXACT(mixed_halves, f16x2, f16x2, (f16x2{f16(fmaf(a.x, b.y, f32(c.x) * 3)), f16(fmaf(a.y, b.x, f32(c.y) * 3))}))

// The math library, within the errors that OCML's documentation states.

#define MATH(f, ulps) NEAR(f##_f32, f32, f32, ulps, std::f(WIDE(a))) NEAR(f##_f64, f64, f64, ulps, std::f(WIDE(a)))
#define MATH_2(f, ulps) NEAR(f##_f32, f32, f32, ulps, std::f(WIDE(a), WIDE(b))) NEAR(f##_f64, f64, f64, ulps, std::f(WIDE(a), WIDE(b)))
MATH(sqrt, 3) MATH(cbrt, 2) MATH(exp, 3) MATH(exp2, 3) MATH(expm1, 3) MATH(log, 3) MATH(log2, 3) MATH(log10, 3) MATH(log1p, 2)
MATH(sin, 4) MATH(cos, 4) MATH(tan, 5) MATH(asin, 4) MATH(acos, 4) MATH(atan, 5) MATH(sinh, 4) MATH(cosh, 4) MATH(tanh, 5)
MATH(asinh, 4) MATH(erf, 16) MATH(erfc, 16) MATH_2(pow, 16) MATH_2(atan2, 6) MATH_2(hypot, 4)
NEAR(rsqrt_f32, f32, f32, 2, EITHER(rsqrtf(a), 1 / sqrtl(a)))
NEAR(rsqrt_f64, f64, f64, 2, EITHER(rsqrt(a), 1 / sqrtl(a)))
NEAR(fast_sin, f32, f32, 16, EITHER(__sinf, sinf)(fabsf(a) < 1 && fabsf(a) > 1e-30f ? a : 1))
NEAR(fast_cos, f32, f32, 16, EITHER(__cosf, cosf)(fabsf(a) < 1 ? a : 1))

// Each rounding mode, against the host's own.

#define IN_MODE(R, mode, instruction) ({ R r; asm( \
    "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 4), " #mode "\n" instruction "\ns_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 4), 0" \
    : "=v"(r) : "v"(a), "v"(b), "v"(c)); r; })
#define IN_HOST_MODE(R, mode, expression) ({ fesetround(mode); volatile R r = expression; fesetround(FE_TONEAREST); (R)r; })
#define DIRECTED(name, R, T, instruction, expression) \
  EXACT(name##_up, R, T, EITHER(IN_MODE(R, 5, instruction), IN_HOST_MODE(R, FE_UPWARD, expression))) \
  EXACT(name##_down, R, T, EITHER(IN_MODE(R, 10, instruction), IN_HOST_MODE(R, FE_DOWNWARD, expression))) \
  EXACT(name##_to_zero, R, T, EITHER(IN_MODE(R, 15, instruction), IN_HOST_MODE(R, FE_TOWARDZERO, expression)))
DIRECTED(add_f32, f32, f32, "v_add_f32 %0, %1, %2", a + b)
DIRECTED(multiply_f64, f64, f64, "v_mul_f64 %0, %1, %2", a * b)
DIRECTED(fma_f32, f32, f32, "v_fma_f32 %0, %1, %2, %3", fmaf(a, b, c))
DIRECTED(fma_f64, f64, f64, "v_fma_f64 %0, %1, %2, %3", fma(a, b, c))
DIRECTED(narrow_f64, f32, f64, "v_cvt_f32_f64 %0, %1", a)
DIRECTED(from_i32, f32, i32, "v_cvt_f32_i32 %0, %1", a)

// Instructions and modifiers that no expression is sure to bring out, against what they mean in C++.

#define VECTOR_ASM(R, text) ({ R r; asm(text : "=&v"(r) : "v"(a), "v"(b), "v"(c) : "vcc"); r; })
#define INSTRUCTION(name, R, T, text, ...) EXACT(name, R, T, EITHER(VECTOR_ASM(R, text), __VA_ARGS__))
#define SUM(count, term) ({ i64 sum = 0; for (int k = 0; k < count; k++) sum += term; sum; })
#define BYTE(x) u8(x >> 8 * k)
INSTRUCTION(sdwa_pad, u32, u32, "v_add_u32_sdwa %0, sext(%1), %2 dst_sel:BYTE_2 dst_unused:UNUSED_PAD src0_sel:BYTE_1 src1_sel:WORD_1", u8(i8(a >> 8) + (b >> 16)) << 16)
INSTRUCTION(sdwa_extend, u32, u32, "v_sub_u32_sdwa %0, %1, sext(%2) dst_sel:BYTE_1 dst_unused:UNUSED_SEXT src0_sel:DWORD src1_sel:WORD_0", i8(a - i16(b)) * 256)
INSTRUCTION(sdwa_preserve, u32, u32, "v_mov_b32 %0, %3\nv_xor_b32_sdwa %0, %1, %2 dst_sel:WORD_0 dst_unused:UNUSED_PRESERVE src0_sel:BYTE_3 src1_sel:WORD_1", (c & 0xffff0000) | (a >> 24 ^ b >> 16))
INSTRUCTION(op_sel, u32, u32, "v_mov_b32 %0, %1\nv_mad_u16 %0, %1, %2, %3 op_sel:[1,0,1,1] clamp", u16(a) | saturated<u16>(i64(a >> 16) * u16(b) + (c >> 16)) << 16)
INSTRUCTION(mad_i32_i16, i32, i32, "v_mad_i32_i16 %0, %1, %2, %3 op_sel:[0,1,0,0]", i16(a) * (b >> 16) + c)
INSTRUCTION(sad_u8, u32, u32, "v_sad_u8 %0, %1, %2, %3", c + SUM(4, abs(BYTE(a) - BYTE(b))))
INSTRUCTION(msad_u8, u32, u32, "v_msad_u8 %0, %1, %2, %3", c + SUM(4, BYTE(b) ? abs(BYTE(a) - BYTE(b)) : 0))
INSTRUCTION(lerp_u8, u32, u32, "v_lerp_u8 %0, %1, %2, %3", SUM(4, u32((BYTE(a) + BYTE(b) + BYTE(c) % 2) / 2) << 8 * k))
INSTRUCTION(align_byte, u32, u32, "v_alignbyte_b32 %0, %1, %2, %3", (u64(a) << 32 | b) >> 8 * (c % 4))
INSTRUCTION(bfe_i32, i32, i32, "v_bfe_i32 %0, %1, %2, %3", c & 31 ? a >> (b & 31) << (32 - (c & 31)) >> (32 - (c & 31)) : 0)
INSTRUCTION(pack_i16, u32, i32, "v_cvt_pk_i16_i32 %0, %1, %2", u16(saturated<i16>(a)) | saturated<i16>(b) << 16)
INSTRUCTION(saturate_f32, i32, f32, "v_cvt_i32_f32 %0, %1", a != a ? 0 : i32(within<f64>(a, INT32_MIN, INT32_MAX)))
INSTRUCTION(fract_f64, f64, f64, "v_fract_f64 %0, %1", a - floor(a) == 1 ? 1 - 0x1p-53 : a - floor(a))
INSTRUCTION(cmpx, u32, i32, "v_mov_b32 %0, 0\ns_mov_b64 ttmp[0:1], exec\nv_cmpx_lt_i32 vcc, %1, %2\nv_mov_b32 %0, %3\ns_mov_b64 exec, ttmp[0:1]", a < b ? c : 0)
// A result is scaled only outside IEEE mode, with denormals flushed.
#define FLUSHED(x) (fabsf(x) < 0x1p-126f ? copysignf(0, x) : x)
INSTRUCTION(omod, f32, f32, "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 4, 6), 0x1c\nv_add_f32 %0, -%1, |%2| div:2\ns_setreg_imm32_b32 hwreg(HW_REG_MODE, 4, 6), 0x3f",
            ({ f32 sum = fabsf(FLUSHED(b)) - FLUSHED(a); FLUSHED(sum / 2); }))
EXACT(permute, u32, u32, EITHER(__builtin_amdgcn_perm(a, b, c & 0x0f0f0f0f), SUM(4, ({
  u64 both = u64(a) << 32 | b; u32 choice = BYTE(c) & 15;
  u32(choice < 8 ? u8(both >> 8 * choice) : choice < 12 ? 255 * (both >> (16 * (choice - 8) + 15) & 1) : choice == 12 ? 0 : 255) << 8 * k; }))))
EXACT(dot4_i8, i32, i32, EITHER(__builtin_amdgcn_sdot4(a, b, c, false), c + SUM(4, i8(BYTE(a)) * i8(BYTE(b)))))
EXACT(dot4_u8, u32, u32, EITHER(__builtin_amdgcn_udot4(a, b, c, true), saturated<u32>(c + SUM(4, BYTE(a) * BYTE(b)))))
EXACT(dot8_i4, i32, i32, EITHER(__builtin_amdgcn_sdot8(a, b, c, true), saturated<i32>(c + SUM(8, (a << 4 * k >> 28) * (b << 4 * k >> 28)))))
EXACT(dot2_i16, i32, i16x2, EITHER(__builtin_amdgcn_sdot2(a, b.yx, to_bits(c), false), a.x * b.y + a.y * b.x + i32(to_bits(c))))
NEAR(dot2_f16, f32, f16x2, 1, EITHER(__builtin_amdgcn_fdot2(a, b, c.x, false), f64(a.x) * f64(b.x) + f64(a.y) * f64(b.y) + f64(c.x)))
EXACT(pack_to_zero, f16, f32, EITHER(from_bits<f16x2>(to_bits(__builtin_amdgcn_cvt_pkrtz(a, b))).y, IN_HOST_MODE(f16, FE_TOWARDZERO, f16(b))))

// The result is in the low half, and the condition code in the high.
#define SCALAR_ASM(text) ({ u32 r, scc; asm("s_cmp_eq_u32 0, 1\n" text "\ns_cselect_b32 %1, 1, 0" : "=&s"(r), "=&s"(scc) \
    : "s"(__builtin_amdgcn_readfirstlane(a)), "s"(__builtin_amdgcn_readfirstlane(b)) : "scc"); u64(scc) << 32 | r; })
#define SCALAR_INSTRUCTION(name, T, text, result, scc) SCALAR(name, u64, T, EITHER(SCALAR_ASM(text), ({ u32 r = result; u64(scc) << 32 | r; })))
SCALAR_INSTRUCTION(s_add_i32, i32, "s_add_i32 %0, %2, %3", a + b, i64(a) + b != i32(r))
SCALAR_INSTRUCTION(s_max_i32, i32, "s_max_i32 %0, %2, %3", most(a, b), a > b)
SCALAR_INSTRUCTION(s_lshl3_add, u32, "s_lshl3_add_u32 %0, %2, %3", 8 * a + b, 8 * u64(a) + b != r)
SCALAR_INSTRUCTION(s_absdiff, i32, "s_absdiff_i32 %0, %2, %3", a - b < 0 ? b - a : a - b, r != 0)
SCALAR_INSTRUCTION(s_nand, u32, "s_nand_b32 %0, %2, %3", ~(a & b), r != 0)
SCALAR_INSTRUCTION(s_flbit, i32, "s_flbit_i32 %0, %2", a == 0 || a == -1 ? -1 : __builtin_clrsb(a) + 1, 0)
SCALAR_INSTRUCTION(s_ff0, u32, "s_ff0_i32_b32 %0, %2", __builtin_ffs(~a) - 1, 0)
SCALAR_INSTRUCTION(s_quadmask, u32, "s_quadmask_b32 %0, %2", SUM(8, !!(a >> 4 * k & 15) << k), r != 0)
SCALAR_INSTRUCTION(s_pack_lh, u32, "s_pack_lh_b32_b16 %0, %2, %3", u16(a) | b >> 16 << 16, 0)
