// All that the sources in simd/ need of AVX-512 and xsimd lacks. Include simd/vector.h instead.
#pragma once

#include <immintrin.h>

#include <algorithm>
#include <array>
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

/// Lane i gets lane i ^ `bits`.
class LaneSwap {
 public:
  explicit LaneSwap(int bits)
      : order_(_mm512_xor_si512(
            _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15),
            _mm512_set1_epi32(bits))) {}
  Vector operator()(Vector x) const { return _mm512_permutexvar_ps(order_, x); }

 private:
  __m512i order_;
};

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

// Reductions, for simd/reducers.h.

/// What to OR into a maximum or minimum to keep its NaNs: every bit, where either is NaN.
inline Vector lost_nans(Vector x, Vector y) {
  return _mm512_castsi512_ps(_mm512_movm_epi32(_mm512_cmp_ps_mask(x, y, _CMP_UNORD_Q)));
}

/// The first `count` lanes of `x`, and the others of `rest`.
inline Vector keep_first(Vector x, int64_t count, Vector rest) {
  return _mm512_mask_mov_ps(rest, first_lanes(count), x);
}

/// All lanes reduced by the commutative `combine`, in every lane.
template <class Combine>
Vector reduce_lanes(Vector x, Combine combine) {
  x = combine(x, _mm512_shuffle_f32x4(x, x, _MM_SHUFFLE(1, 0, 3, 2)));
  x = combine(x, _mm512_shuffle_f32x4(x, x, _MM_SHUFFLE(2, 3, 0, 1)));
  x = combine(x, _mm512_permute_ps(x, _MM_SHUFFLE(1, 0, 3, 2)));
  return combine(x, _mm512_permute_ps(x, _MM_SHUFFLE(2, 3, 0, 1)));
}

inline float first_lane(Vector x) { return _mm512_cvtss_f32(x); }

/// Bit i is set if lane i is equal in both.
inline uint32_t equal_lanes(Vector x, Vector y) { return _mm512_cmp_ps_mask(x, y, _CMP_EQ_OQ); }

/// Bit i is set if lane i is NaN.
inline uint32_t nan_lanes(Vector x) { return _mm512_cmp_ps_mask(x, x, _CMP_UNORD_Q); }

// From floats to bytes, for simd/integer/integer_epilogue.h.

/// One byte for each lane of four Vectors.
struct Bytes {
  __m512i all;
};

inline Vector to_floats(Integers x) { return _mm512_cvtepi32_ps(x); }

/// Computes clamp(round(steps) + zero, low, high), with ties to even. No step may be NaN.
class ByteRounder {
 public:
  ByteRounder(int32_t zero, int32_t low, int32_t high)
      : most_(_mm512_set1_ps(static_cast<float>(high - zero))),
        zero_(_mm512_set1_epi16(static_cast<int16_t>(zero))),
        low_(_mm512_set1_epi8(static_cast<char>(low))) {}

  Bytes operator()(Vector a, Vector b, Vector c, Vector d) const {
    const __m512i bytes = _mm512_max_epu8(_mm512_packus_epi16(words(a, b), words(c, d)), low_);
    // Packing works on each quarter of a register apart.
    return {_mm512_permutexvar_epi32(
        _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15), bytes)};
  }

 private:
  /// All that is too low for an integer becomes the lowest one, so only the top needs a bound.
  __m512i whole(Vector steps) const { return _mm512_cvtps_epi32(_mm512_min_ps(steps, most_)); }
  __m512i words(Vector a, Vector b) const {
    return _mm512_adds_epi16(_mm512_packs_epi32(whole(a), whole(b)), zero_);
  }

  __m512 most_;
  __m512i zero_;
  __m512i low_;
};

/// Stores the bytes of `kCount` Vectors (1, 2 or 4) from the `first`, which is a multiple of that.
template <int kCount>
[[gnu::always_inline]] inline void store_part(uint8_t* to, Bytes bytes, int first) {
  const __m256i half =
      first < 2 ? _mm512_castsi512_si256(bytes.all) : _mm512_extracti64x4_epi64(bytes.all, 1);
  if constexpr (kCount == 1) {
    _mm_storeu_epi8(
        to, first % 2 == 0 ? _mm256_castsi256_si128(half) : _mm256_extracti128_si256(half, 1));
  } else if constexpr (kCount == 2) {
    _mm256_storeu_epi8(to, half);
  } else {
    _mm512_storeu_si512(to, bytes.all);
  }
}

// These three take fewer elements than a Vector has lanes, and touch no others.

inline Integers load_first_bytes(const uint8_t* from, int64_t count) {
  return _mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(first_lanes(count), from));
}

inline void store_first(uint8_t* to, Bytes bytes, int64_t count) {
  _mm_mask_storeu_epi8(to, first_lanes(count), _mm512_castsi512_si128(bytes.all));
}

inline void store_first(int32_t* to, Integers value, int64_t count) {
  _mm512_mask_storeu_epi32(to, first_lanes(count), value);
}

// Products of bytes and 16-bit weights, for sixteen channels and two terms at a time.

/// A byte of each channel, repeated across the register, which takes only a load.
using Term = __m512i;
/// Two 16-bit numbers of each channel.
using Pair = __m512i;
using PairSums = std::array<Integers, 1>;

inline Term load_term(const uint8_t* from) { return _mm512_broadcast_i32x4(_mm_loadu_epi8(from)); }

inline Pair pair_terms(Term first, Term second) {
  // Lane i takes byte i into both of its halves, with zeros above.
  constexpr auto lane = [](uint32_t i) { return static_cast<int>(0x80008000U + i * 0x10001U); };
  const __m512i order = _mm512_setr_epi32(lane(0), lane(1), lane(2), lane(3), lane(4), lane(5),
                                          lane(6), lane(7), lane(8), lane(9), lane(10), lane(11),
                                          lane(12), lane(13), lane(14), lane(15));
  return _mm512_mask_shuffle_epi8(_mm512_shuffle_epi8(first, order), 0xcccccccccccccccc, second,
                                  order);
}

inline Pair pair_weights(const int16_t* first, const int16_t* second) {
  const auto widen = [](const int16_t* from) {
    return _mm512_cvtepu16_epi32(_mm256_loadu_epi16(from));
  };
  return _mm512_or_si512(widen(first), _mm512_slli_epi32(widen(second), 16));
}

inline void add_products(PairSums& sums, Pair terms, Pair weights) {
  sums[0] += Integers(_mm512_madd_epi16(terms, weights));
}

/// For weights whose first halves are zero.
inline void add_second_products(PairSums& sums, Pair terms, Pair weights) {
  add_products(sums, terms, weights);
}

}  // namespace nnplay::avx512
