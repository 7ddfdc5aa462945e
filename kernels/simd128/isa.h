// All that the sources in simd/ need of WebAssembly's SIMD128 and xsimd lacks. Include
// simd/vector.h instead.
//
// This set has no fused multiply-add, so its `fma` and `fnma` round twice.
#pragma once

#include <wasm_simd128.h>

#include <array>
#include <cmath>
#include <cstdint>

#include <xsimd/xsimd.hpp>

#include "kernels/portable/conversions.h"

namespace nnplay::NNP_ISA {

using Arch = xsimd::wasm;
using Vector = xsimd::batch<float, Arch>;
/// As many 32-bit integers as a Vector has floats, and half as many doubles.
using Integers = xsimd::batch<int32_t, Arch>;
using Doubles = xsimd::batch<double, Arch>;

/// The engine assigns them, and on x86 it has no more.
inline constexpr int kRegisters = 16;

/// The first `count` lanes, from none to all; the rest are zero and their memory is not touched.
inline Vector load_first(const float* from, int64_t count) {
  if (count >= 4) return wasm_v128_load(from);
  if (count == 3) return wasm_v128_load32_lane(from + 2, wasm_v128_load64_zero(from), 2);
  if (count == 2) return wasm_v128_load64_zero(from);
  return count == 1 ? wasm_v128_load32_zero(from) : wasm_i32x4_splat(0);
}

/// Stores the first `count` lanes, fewer than all.
inline void store_first(float* to, Vector value, int64_t count) {
  if (count >= 2) wasm_v128_store64_lane(to, value, 0);
  if (count == 1) wasm_v128_store32_lane(to, value, 0);
  if (count == 3) wasm_v128_store32_lane(to + 2, value, 2);
}

/// Lane i gets lane i ^ `bits`.
class LaneSwap {
 public:
  explicit LaneSwap(int bits)
      : order_(wasm_u8x16_make(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15) ^
               wasm_u8x16_splat(static_cast<uint8_t>(bits * sizeof(float)))) {}
  Vector operator()(Vector x) const { return wasm_i8x16_swizzle(x, order_); }

 private:
  v128_t order_;
};

/// max(x, low), keeping a NaN in x.
inline Vector at_least(Vector x, Vector low) { return wasm_f32x4_pmax(x, low); }

/// min(max(x, low), high), keeping a NaN in x.
inline Vector clamp(Vector x, Vector low, Vector high) {
  return wasm_f32x4_pmin(at_least(x, low), high);
}

using xsimd::fma;

/// z - x y.
inline Vector fnma(Vector x, Vector y, Vector z) { return z - x * y; }

inline Vector square_root(Vector x) { return wasm_f32x4_sqrt(x); }
inline Vector round_down(Vector x) { return wasm_f32x4_floor(x); }
inline Vector round_up(Vector x) { return wasm_f32x4_ceil(x); }
inline Vector round_to_even(Vector x) { return wasm_f32x4_nearest(x); }

/// Rounds towards zero, saturates, and gives 0 for NaN.
inline Integers to_integers(Vector x) { return wasm_i32x4_trunc_sat_f32x4(x); }

/// Lane i of the result is lane `kFrom[i]` of x and y laid end to end.
template <int... kFrom>
inline Vector shuffle(v128_t x, v128_t y) {
  return __builtin_shufflevector(x, y, kFrom...);
}

inline Doubles low_doubles(Vector x) { return wasm_f64x2_promote_low_f32x4(x); }
inline Doubles high_doubles(Vector x) { return low_doubles(shuffle<2, 3, 2, 3>(x, x)); }
inline Vector to_floats(Doubles low, Doubles high) {
  return shuffle<0, 1, 4, 5>(wasm_f32x4_demote_f64x2_zero(low), wasm_f32x4_demote_f64x2_zero(high));
}

/// As vector.h describes it. A product of floats is exact in a double.
inline Vector exact_fma(Vector x, Vector y, Vector z) {
  return to_floats(low_doubles(x) * low_doubles(y) + low_doubles(z),
                   high_doubles(x) * high_doubles(y) + high_doubles(z));
}
inline Vector exact_fnma(Vector x, Vector y, Vector z) { return exact_fma(-x, y, z); }
inline Doubles exact_fma(Doubles x, Doubles y, Doubles z) {
  const auto lane = [&](int i) { return std::fma(x.get(i), y.get(i), z.get(i)); };
  return wasm_f64x2_make(lane(0), lane(1));
}

/// `nnp_from_f16` for each lane, which the compiler would not vectorise.
inline Vector load_f16(const uint16_t* from) {
  const Integers halves = wasm_u32x4_load16x4(from);
  const Integers rest = halves & 0x7fff;
  const Integers special = wasm_i32x4_gt(rest, Integers(0x7bff));
  const Integers nan = wasm_i32x4_gt(rest, Integers(0x7c00));
  const Integers normal = ((rest << 13) + 0x38000000 + (special & 0x38000000)) | (nan & 0x400000);
  const Vector denormal = Vector(wasm_f32x4_convert_i32x4(rest)) * 0x1p-24F;
  const Integers size = wasm_v128_bitselect(denormal, normal, wasm_i32x4_lt(rest, Integers(0x400)));
  return (size | (halves ^ rest) << 16).data;
}

inline void store_f16(uint16_t* to, Vector value) {
  for (int lane = 0; lane < 4; ++lane) to[lane] = nnp_to_f16(value.get(lane));
}

inline Integers load_bytes(const uint8_t* from) {
  return wasm_u32x4_extend_low_u16x8(wasm_u16x8_extend_low_u8x16(wasm_v128_load32_zero(from)));
}
inline Integers load_bytes(const int8_t* from) {
  return wasm_i32x4_extend_low_i16x8(wasm_i16x8_extend_low_i8x16(wasm_v128_load32_zero(from)));
}

/// Stores the low byte of each lane.
inline void store_bytes(uint8_t* to, Integers value) {
  wasm_v128_store32_lane(to, wasm_i8x16_swizzle(value, wasm_i32x4_const_splat(0x0c080400)), 0);
}

}  // namespace nnplay::NNP_ISA

#include "kernels/simd/four_lanes.h"

namespace nnplay::NNP_ISA {

// Reductions, for simd/reducers.h.

/// What to OR into a maximum or minimum of x and y to keep their NaNs.
inline Vector lost_nans(Vector x, Vector y) { return wasm_f32x4_ne(x, x) | wasm_f32x4_ne(y, y); }

/// The first `count` lanes of `x`, and the others of `rest`.
inline Vector keep_first(Vector x, int64_t count, Vector rest) {
  const Integers lanes(0, 1, 2, 3);
  return wasm_v128_bitselect(x, rest, wasm_i32x4_lt(lanes, Integers(static_cast<int32_t>(count))));
}

/// The engine decides that.
inline Vector in_register(Vector x) { return x; }

inline float first_lane(Vector x) { return wasm_f32x4_extract_lane(x, 0); }

/// Bit i is set if lane i is equal in both.
inline uint32_t equal_lanes(Vector x, Vector y) { return wasm_i32x4_bitmask(wasm_f32x4_eq(x, y)); }

/// Bit i is set if lane i is NaN.
inline uint32_t nan_lanes(Vector x) { return equal_lanes(x, x) ^ 0xf; }

// From floats to bytes, for simd/integer/integer_epilogue.h.

/// One byte for each lane of four Vectors.
using Bytes = v128_t;

inline Vector to_floats(Integers x) { return wasm_f32x4_convert_i32x4(x); }

/// Computes clamp(round(steps) + zero, low, high), with ties to even. No step may be NaN.
class ByteRounder {
 public:
  ByteRounder(int32_t zero, int32_t low, int32_t high)
      : zero_(zero), low_(static_cast<float>(low - zero)), high_(static_cast<float>(high - zero)) {}

  Bytes operator()(Vector a, Vector b, Vector c, Vector d) const {
    return wasm_u8x16_narrow_i16x8(wasm_i16x8_narrow_i32x4(code(a), code(b)),
                                   wasm_i16x8_narrow_i32x4(code(c), code(d)));
  }

 private:
  /// An addition rounds, and leaves the integer in the low bits. On x86 a conversion is far slower.
  Integers code(Vector steps) const {
    const Vector rounder(0x1.8p23F);
    return Integers((clamp(steps, low_, high_) + rounder).data) + (zero_ - Integers(rounder.data));
  }

  Integers zero_;
  Vector low_;
  Vector high_;
};

/// Stores the bytes of `kCount` Vectors (1, 2 or 4) from the `first`, which is a multiple of that.
template <int kCount>
[[gnu::always_inline]] inline void store_part(uint8_t* to, Bytes bytes, int first) {
  int32_t words[kCount];
  for (int i = 0; i < kCount; ++i) words[i] = bytes[first + i];
  std::memcpy(to, words, sizeof words);
}

// Products of bytes and 16-bit weights, for eight channels and two terms at a time.

/// A byte of each channel, widened.
using Term = v128_t;
/// Two 16-bit numbers of each channel, side by side.
using Pair = std::array<v128_t, 2>;
using PairSums = std::array<Integers, 2>;

inline Term load_term(const uint8_t* from) { return wasm_u16x8_load8x8(from); }

inline Pair pair_terms(Term first, Term second) {
  return {wasm_i16x8_shuffle(first, second, 0, 8, 1, 9, 2, 10, 3, 11),
          wasm_i16x8_shuffle(first, second, 4, 12, 5, 13, 6, 14, 7, 15)};
}

inline Pair pair_weights(const int16_t* first, const int16_t* second) {
  return pair_terms(wasm_v128_load(first), wasm_v128_load(second));
}

inline void add_products(PairSums& sums, const Pair& terms, const Pair& weights) {
  for (int i = 0; i < 2; ++i) sums[i] += Integers(wasm_i32x4_dot_i16x8(terms[i], weights[i]));
}

/// For weights whose first halves are zero.
inline void add_second_products(PairSums& sums, const Pair& terms, const Pair& weights) {
  add_products(sums, terms, weights);
}

}  // namespace nnplay::NNP_ISA
