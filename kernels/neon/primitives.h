// The vector operations that take special instructions on NEON. Include simd/vector.h instead.
#pragma once

#include <arm_neon.h>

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

inline Vector reverse(Vector x) { return shuffle<3, 2, 1, 0>(x, x); }

/// Turns a0 a1 .., b0 b1 .. into a0 b0 a1 b1 .., which `deinterleave` undoes.
inline void interleave(Vector& a, Vector& b) {
  const Vector low = vzip1q_f32(a, b);
  b = vzip2q_f32(a, b);
  a = low;
}

inline void deinterleave(Vector& a, Vector& b) {
  const Vector even = vuzp1q_f32(a, b);
  b = vuzp2q_f32(a, b);
  a = even;
}

// By way of the pairs of lanes that stay neighbours.
inline void interleave(Vector& a, Vector& b, Vector& c) {
  const Vector ab = vtrn1q_f32(a, b);           // a0 b0 a2 b2
  const Vector ca = shuffle<0, 5, 2, 7>(c, a);  // c0 a1 c2 a3
  const Vector bc = vtrn2q_f32(b, c);           // b1 c1 b3 c3
  a = shuffle<0, 1, 4, 5>(ab, ca);
  b = shuffle<0, 1, 6, 7>(bc, ab);
  c = shuffle<2, 3, 6, 7>(ca, bc);
}

inline void deinterleave(Vector& a, Vector& b, Vector& c) {
  const Vector ab = shuffle<0, 1, 6, 7>(a, b);
  const Vector ca = shuffle<2, 3, 4, 5>(a, c);
  const Vector bc = shuffle<0, 1, 6, 7>(b, c);
  a = shuffle<0, 5, 2, 7>(ab, ca);
  b = shuffle<1, 4, 3, 6>(ab, bc);
  c = shuffle<0, 5, 2, 7>(ca, bc);
}

/// Transposes a square with as many rows as a Vector has lanes.
inline void transpose_square(const float* x, int64_t x_stride, float* y, int64_t y_stride) {
  Vector rows[4];
  for (int i = 0; i < 4; ++i) rows[i] = vld1q_f32(x + i * x_stride);
  interleave(rows[0], rows[2]);
  interleave(rows[1], rows[3]);
  interleave(rows[0], rows[1]);
  interleave(rows[2], rows[3]);
  for (int i = 0; i < 4; ++i) vst1q_f32(y + i * y_stride, rows[i]);
}

}  // namespace nnplay::NNP_ISA
