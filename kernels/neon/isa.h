// All that the sources in simd/ need of NEON and xsimd lacks. Include simd/vector.h instead.
#pragma once

#include <arm_neon.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <limits>

#include <xsimd/xsimd.hpp>

/// xsimd 8 divides floats by an estimate, as 32-bit ARM must. That is off in the last place.
template <>
inline auto xsimd::batch<float, xsimd::neon64>::operator/=(const batch& other) noexcept -> batch& {
  return *this = vdivq_f32(*this, other);
}

namespace nnplay::NNP_ISA {

using Arch = xsimd::neon64;
using Vector = xsimd::batch<float, Arch>;
/// As many 32-bit integers as a Vector has floats, and half as many doubles.
using Integers = xsimd::batch<int32_t, Arch>;
using Doubles = xsimd::batch<double, Arch>;

inline constexpr int kRegisters = 32;

/// The first `count` lanes, from none to all; the rest are zero and their memory is not touched.
inline Vector load_first(const float* from, int64_t count) {
  if (count >= 4) return vld1q_f32(from);
  float32x4_t value = vdupq_n_f32(0);
  if (count >= 1) value = vld1q_lane_f32(from, value, 0);
  if (count >= 2) value = vld1q_lane_f32(from + 1, value, 1);
  if (count >= 3) value = vld1q_lane_f32(from + 2, value, 2);
  return value;
}

/// Stores the first `count` lanes, fewer than all.
inline void store_first(float* to, Vector value, int64_t count) {
  if (count >= 2) vst1_f32(to, vget_low_f32(value));
  if (count == 1) vst1q_lane_f32(to, value, 0);
  if (count == 3) vst1q_lane_f32(to + 2, value, 2);
}

/// Lane i gets lane i ^ `bits`.
class LaneSwap {
 public:
  explicit LaneSwap(int bits)
      : order_(veorq_u8(uint8x16_t{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15},
                        vdupq_n_u8(static_cast<uint8_t>(bits * sizeof(float))))) {}
  Vector operator()(Vector x) const {
    return vreinterpretq_f32_u8(vqtbl1q_u8(vreinterpretq_u8_f32(x), order_));
  }

 private:
  uint8x16_t order_;
};

/// A bound that is NaN holds nothing back, as on the other sets, while the instructions would pass
/// it on. Bounds are constant in a loop, so this costs nothing there.
inline float32x4_t bound_or(float32x4_t bound, float none) {
  return vbslq_f32(vceqq_f32(bound, bound), bound, vdupq_n_f32(none));
}

/// max(x, low), keeping a NaN in x.
inline Vector at_least(Vector x, Vector low) {
  return vmaxq_f32(x, bound_or(low, -std::numeric_limits<float>::infinity()));
}

/// min(max(x, low), high), keeping a NaN in x.
inline Vector clamp(Vector x, Vector low, Vector high) {
  return vminq_f32(at_least(x, low), bound_or(high, std::numeric_limits<float>::infinity()));
}

using xsimd::fma;

/// z - x y, rounded once. xsimd's rounds twice here.
inline Vector fnma(Vector x, Vector y, Vector z) { return vfmsq_f32(z, x, y); }

inline Vector square_root(Vector x) { return vsqrtq_f32(x); }
inline Vector round_down(Vector x) { return vrndmq_f32(x); }
inline Vector round_up(Vector x) { return vrndpq_f32(x); }
inline Vector round_to_even(Vector x) { return vrndnq_f32(x); }

/// Rounds towards zero, saturates, and gives 0 for NaN.
inline Integers to_integers(Vector x) { return vcvtq_s32_f32(x); }

inline Doubles low_doubles(Vector x) { return vcvt_f64_f32(vget_low_f32(x)); }
inline Doubles high_doubles(Vector x) { return vcvt_high_f64_f32(x); }
inline Vector to_floats(Doubles low, Doubles high) {
  return vcvt_high_f32_f64(vcvt_f32_f64(low), high);
}

inline Vector load_f16(const uint16_t* from) {
  return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
}

inline void store_f16(uint16_t* to, Vector value) {
  vst1_u16(to, vreinterpret_u16_f16(vcvt_f16_f32(value)));
}

inline uint32x2_t load_word(const void* from) {
  uint32_t word = 0;
  std::memcpy(&word, from, sizeof word);
  return vdup_n_u32(word);
}

inline Integers load_bytes(const uint8_t* from) {
  const uint16x8_t halves = vmovl_u8(vreinterpret_u8_u32(load_word(from)));
  return vreinterpretq_s32_u32(vmovl_u16(vget_low_u16(halves)));
}
inline Integers load_bytes(const int8_t* from) {
  return vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_u32(load_word(from)))));
}

/// Stores the low byte of each lane.
inline void store_bytes(uint8_t* to, Integers value) {
  const int8x8_t bytes = vqtbl1_s8(vreinterpretq_s8_s32(value), vcreate_u8(0x0c080400));
  const uint32_t word = vget_lane_u32(vreinterpret_u32_s8(bytes), 0);
  std::memcpy(to, &word, sizeof word);
}

/// Lane i of the result is lane `kFrom[i]` of x and y laid end to end.
template <int... kFrom>
inline Vector shuffle(float32x4_t x, float32x4_t y) {
  return __builtin_shufflevector(x, y, kFrom...);
}

}  // namespace nnplay::NNP_ISA

#include "kernels/simd/four_lanes.h"

namespace nnplay::NNP_ISA {

// Reductions, for simd/reducers.h.

/// What to OR into a maximum or minimum to keep its NaNs: nothing, as the instructions keep them.
inline Vector lost_nans(Vector /*x*/, Vector /*y*/) { return vdupq_n_f32(0); }

/// The first `count` lanes of `x`, and the others of `rest`.
inline Vector keep_first(Vector x, int64_t count, Vector rest) {
  const int32x4_t lanes = {0, 1, 2, 3};
  return vbslq_f32(vcltq_s32(lanes, vdupq_n_s32(static_cast<int32_t>(count))), x, rest);
}

/// No arithmetic instruction here reads memory, so a value is in a register anyway.
inline Vector in_register(Vector x) { return x; }

inline float first_lane(Vector x) { return vgetq_lane_f32(x, 0); }

/// Bit i is set if lane i is equal in both.
inline uint32_t equal_lanes(Vector x, Vector y) {
  const uint32x4_t bits = {1, 2, 4, 8};
  return vaddvq_u32(vandq_u32(vceqq_f32(x, y), bits));
}

/// Bit i is set if lane i is NaN.
inline uint32_t nan_lanes(Vector x) { return equal_lanes(x, x) ^ 0xf; }

// From floats to bytes, for simd/integer/integer_epilogue.h.

/// One byte for each lane of four Vectors.
using Bytes = uint8x16_t;

inline Vector to_floats(Integers x) { return vcvtq_f32_s32(x); }

/// Computes clamp(round(steps) + zero, low, high), with ties to even. No step may be NaN.
class ByteRounder {
 public:
  ByteRounder(int32_t zero, int32_t low, int32_t high)
      : zero_(vdupq_n_s16(static_cast<int16_t>(zero))),
        low_(vdupq_n_u8(static_cast<uint8_t>(low))),
        high_(vdupq_n_u8(static_cast<uint8_t>(high))) {}

  Bytes operator()(Vector a, Vector b, Vector c, Vector d) const {
    const uint8x16_t bytes = vqmovun_high_s16(vqmovun_s16(words(a, b)), words(c, d));
    return vminq_u8(vmaxq_u8(bytes, low_), high_);
  }

 private:
  int16x8_t words(Vector a, Vector b) const {
    return vqaddq_s16(vqmovn_high_s32(vqmovn_s32(vcvtnq_s32_f32(a)), vcvtnq_s32_f32(b)), zero_);
  }

  int16x8_t zero_;
  uint8x16_t low_;
  uint8x16_t high_;
};

/// Stores the bytes of `kCount` Vectors (1, 2 or 4) from the `first`, which is a multiple of that.
template <int kCount>
[[gnu::always_inline]] inline void store_part(uint8_t* to, Bytes bytes, int first) {
  if constexpr (kCount == 4) {
    vst1q_u8(to, bytes);
  } else if constexpr (kCount == 2) {
    vst1_u8(to, first == 0 ? vget_low_u8(bytes) : vget_high_u8(bytes));
  } else {
    const uint32_t word = vreinterpretq_u32_u8(bytes)[first];
    std::memcpy(to, &word, sizeof word);
  }
}

// Products of bytes and 16-bit weights, for eight channels and two terms at a time.

/// A byte of each channel, widened.
using Term = int16x8_t;
/// Two 16-bit numbers of each channel.
struct Pair {
  int16x8_t first;
  int16x8_t second;
};
using PairSums = std::array<Integers, 2>;

inline Term load_term(const uint8_t* from) {
  return vreinterpretq_s16_u16(vmovl_u8(vld1_u8(from)));
}

inline Pair pair_terms(Term first, Term second) { return {first, second}; }

inline Pair pair_weights(const int16_t* first, const int16_t* second) {
  return {vld1q_s16(first), vld1q_s16(second)};
}

/// For weights whose first halves are zero.
inline void add_second_products(PairSums& sums, const Pair& terms, const Pair& weights) {
  sums[0] = vmlal_s16(sums[0], vget_low_s16(terms.second), vget_low_s16(weights.second));
  sums[1] = vmlal_high_s16(sums[1], terms.second, weights.second);
}

inline void add_products(PairSums& sums, const Pair& terms, const Pair& weights) {
  sums[0] = vmlal_s16(sums[0], vget_low_s16(terms.first), vget_low_s16(weights.first));
  sums[1] = vmlal_high_s16(sums[1], terms.first, weights.first);
  add_second_products(sums, terms, weights);
}

}  // namespace nnplay::NNP_ISA
