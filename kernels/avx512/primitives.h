// The vector operations that take special instructions on AVX-512. Include simd/vector.h instead.
#pragma once

#include <immintrin.h>

#include <algorithm>
#include <cstdint>

#include <xsimd/xsimd.hpp>

namespace nnplay::avx512 {

using Arch = xsimd::avx512bw;
using Vector = xsimd::batch<float, Arch>;
/// As many 32-bit integers as a Vector has floats, and half as many doubles.
using Integers = xsimd::batch<int32_t, Arch>;
using Doubles = xsimd::batch<double, Arch>;

inline constexpr int kRegisters = 32;

/// For a `count` that is not negative.
inline __mmask16 first_lanes(int64_t count) {
  return static_cast<__mmask16>((1U << std::min<int64_t>(count, Vector::size)) - 1);
}

/// The first `count` lanes, up to all of them; the rest are zero and their memory is not touched.
inline Vector load_first(const float* from, int64_t count) {
  return _mm512_maskz_loadu_ps(first_lanes(count), from);
}

/// Stores the first `count` lanes, fewer than all.
inline void store_first(float* to, Vector value, int64_t count) {
  _mm512_mask_storeu_ps(to, first_lanes(count), value);
}

/// max(x, low), keeping a NaN in x.
inline Vector at_least(Vector x, Vector low) { return _mm512_max_ps(low, x); }

/// min(max(x, low), high), keeping a NaN in x: the instructions give their second operand then.
inline Vector clamp(Vector x, Vector low, Vector high) {
  return _mm512_min_ps(high, _mm512_max_ps(low, x));
}

/// x y + z, rounded once. That of xsimd 8 would be a multiplication and an addition.
inline Vector fma(Vector x, Vector y, Vector z) { return _mm512_fmadd_ps(x, y, z); }
inline Doubles fma(Doubles x, Doubles y, Doubles z) { return _mm512_fmadd_pd(x, y, z); }

/// z - x y, rounded once.
inline Vector fnma(Vector x, Vector y, Vector z) { return _mm512_fnmadd_ps(x, y, z); }

inline Vector square_root(Vector x) { return xsimd::sqrt(x); }
inline Vector round_down(Vector x) { return xsimd::floor(x); }
inline Vector round_up(Vector x) { return xsimd::ceil(x); }
inline Vector round_to_even(Vector x) { return xsimd::nearbyint(x); }

/// Rounds towards zero, saturates, and gives 0 for NaN.
inline Integers to_integers(Vector x) {
  // The instruction gives the lowest integer for all that it cannot represent.
  const __mmask16 too_high = _mm512_cmp_ps_mask(x, _mm512_set1_ps(0x1p31f), _CMP_GE_OQ);
  const __m512i whole = _mm512_maskz_cvttps_epi32(_mm512_cmp_ps_mask(x, x, _CMP_ORD_Q), x);
  return _mm512_mask_mov_epi32(whole, too_high, _mm512_set1_epi32(INT32_MAX));
}

inline Doubles low_doubles(Vector x) { return _mm512_cvtps_pd(_mm512_castps512_ps256(x)); }
inline Doubles high_doubles(Vector x) { return _mm512_cvtps_pd(_mm512_extractf32x8_ps(x, 1)); }
inline Vector to_floats(Doubles low, Doubles high) {
  return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(low)), _mm512_cvtpd_ps(high), 1);
}

inline Vector load_f16(const uint16_t* from) { return _mm512_cvtph_ps(_mm256_loadu_epi16(from)); }

inline void store_f16(uint16_t* to, Vector value) {
  _mm256_storeu_epi16(to, _mm512_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}

inline Integers load_bytes(const uint8_t* from) {
  return _mm512_cvtepu8_epi32(_mm_loadu_epi8(from));
}
inline Integers load_bytes(const int8_t* from) {
  return _mm512_cvtepi8_epi32(_mm_loadu_epi8(from));
}

/// Stores the low byte of each lane.
inline void store_bytes(uint8_t* to, Integers value) {
  _mm_storeu_epi8(to, _mm512_cvtepi32_epi8(value));
}

/// `low` in the first eight lanes, and `high` in the others.
inline __m512i by_halves(int32_t low, int32_t high) {
  return _mm512_mask_set1_epi32(_mm512_set1_epi32(low), 0xff00, high);
}

/// Of eight pairs of bfloat16, the low halves and then the high ones.
inline Vector load_bf16_pairs(const uint8_t* from) {
  const __m512i pairs = _mm512_broadcast_i64x4(_mm256_loadu_epi8(from));
  return _mm512_castsi512_ps(
      _mm512_and_si512(_mm512_sllv_epi32(pairs, by_halves(16, 0)), _mm512_set1_epi32(-0x10000)));
}

/// Of eight bytes, the low four bits and then the high ones, signed.
inline Vector load_nibble_pairs(const uint8_t* from) {
  // Each lane shifts its nibble to the bottom, where it is the index into a table.
  const __m512i words =
      _mm512_permutexvar_epi32(_mm512_setr_epi32(0, 0, 0, 0, 1, 1, 1, 1, 0, 0, 0, 0, 1, 1, 1, 1),
                               _mm512_zextsi128_si512(_mm_loadu_si64(from)));
  const __m512i nibbles = _mm512_srlv_epi32(
      words, _mm512_setr_epi32(0, 8, 16, 24, 0, 8, 16, 24, 4, 12, 20, 28, 4, 12, 20, 28));
  return _mm512_permutexvar_ps(
      nibbles, _mm512_setr_ps(0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1));
}

}  // namespace nnplay::avx512
