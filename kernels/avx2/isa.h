// All that the sources in simd/ need of AVX2 and xsimd lacks. Include simd/vector.h instead.
#pragma once

#include <immintrin.h>

#include <array>
#include <cstdint>

#include <xsimd/xsimd.hpp>

namespace nnplay::avx2 {

// With plain xsimd::avx2, `fma` would be a multiplication and an addition.
using Arch = xsimd::fma3<xsimd::avx2>;
using Vector = xsimd::batch<float, Arch>;
/// As many 32-bit integers as a Vector has floats, and half as many doubles.
using Integers = xsimd::batch<int32_t, Arch>;
using Doubles = xsimd::batch<double, Arch>;

inline constexpr int kRegisters = 16;

inline __m256i first_lanes(int64_t count) {
  return _mm256_cmpgt_epi32(_mm256_set1_epi32(static_cast<int>(count)),
                            _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

/// The first `count` lanes, up to all of them; the rest are zero and their memory is not touched.
inline Vector load_first(const float* from, int64_t count) {
  return _mm256_maskload_ps(from, first_lanes(count));
}

/// Stores the first `count` lanes, fewer than all. In pieces: a masked store takes 18 cycles on
/// Zen.
inline void store_first(float* to, Vector value, int64_t count) {
  __m128 rest = _mm256_castps256_ps128(value);
  if ((count & 4) != 0) {
    _mm_storeu_ps(to, rest);
    rest = _mm256_extractf128_ps(value, 1);
    to += 4;
  }
  if ((count & 2) != 0) {
    _mm_storeu_si64(to, _mm_castps_si128(rest));
    rest = _mm_movehl_ps(rest, rest);
    to += 2;
  }
  if ((count & 1) != 0) _mm_store_ss(to, rest);
}

/// Lane i gets lane i ^ `bits`.
class LaneSwap {
 public:
  explicit LaneSwap(int bits)
      : order_(
            _mm256_xor_si256(_mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7), _mm256_set1_epi32(bits))) {}
  Vector operator()(Vector x) const { return _mm256_permutevar8x32_ps(x, order_); }

 private:
  __m256i order_;
};

/// max(x, low), keeping a NaN in x.
inline Vector at_least(Vector x, Vector low) { return _mm256_max_ps(low, x); }

/// min(max(x, low), high), keeping a NaN in x: the instructions give their second operand then.
inline Vector clamp(Vector x, Vector low, Vector high) {
  return _mm256_min_ps(high, _mm256_max_ps(low, x));
}

using xsimd::fma;

/// z - x y, rounded once.
inline Vector fnma(Vector x, Vector y, Vector z) { return _mm256_fnmadd_ps(x, y, z); }

inline Vector square_root(Vector x) { return xsimd::sqrt(x); }
inline Vector round_down(Vector x) { return xsimd::floor(x); }
inline Vector round_up(Vector x) { return xsimd::ceil(x); }
inline Vector round_to_even(Vector x) { return xsimd::nearbyint(x); }

/// Rounds towards zero, saturates, and gives 0 for NaN.
inline Integers to_integers(Vector x) {
  // The instruction gives the lowest integer for all that it cannot represent.
  const __m256 too_high = _mm256_cmp_ps(x, _mm256_set1_ps(0x1p31f), _CMP_GE_OQ);
  const __m256 number = _mm256_and_ps(x, _mm256_cmp_ps(x, x, _CMP_ORD_Q));
  return _mm256_xor_si256(_mm256_cvttps_epi32(number), _mm256_castps_si256(too_high));
}

inline Doubles low_doubles(Vector x) { return _mm256_cvtps_pd(_mm256_castps256_ps128(x)); }
inline Doubles high_doubles(Vector x) { return _mm256_cvtps_pd(_mm256_extractf128_ps(x, 1)); }
inline Vector to_floats(Doubles low, Doubles high) {
  return _mm256_set_m128(_mm256_cvtpd_ps(high), _mm256_cvtpd_ps(low));
}

inline Vector load_f16(const uint16_t* from) {
  return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
}

inline void store_f16(uint16_t* to, Vector value) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to),
                   _mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}

inline Integers load_bytes(const uint8_t* from) {
  return _mm256_cvtepu8_epi32(_mm_loadu_si64(from));
}
inline Integers load_bytes(const int8_t* from) {
  return _mm256_cvtepi8_epi32(_mm_loadu_si64(from));
}

/// Stores the low byte of each lane.
inline void store_bytes(uint8_t* to, Integers value) {
  const __m256i bytes = _mm256_shuffle_epi8(value, _mm256_set1_epi32(0x0c080400));
  _mm_storeu_si64(
      to, _mm_unpacklo_epi32(_mm256_castsi256_si128(bytes), _mm256_extracti128_si256(bytes, 1)));
}

/// Lane i of the result is lane `kFrom[i]` of x.
template <int... kFrom>
inline Vector permute(Vector x) {
  return _mm256_permutevar8x32_ps(x, _mm256_setr_epi32(kFrom...));
}

inline Vector reverse(Vector x) { return permute<7, 6, 5, 4, 3, 2, 1, 0>(x); }

/// Lanes 0, 3 and 6 of x, lanes 1, 4 and 7 of y, and lanes 2 and 5 of z.
inline Vector braid(Vector x, Vector y, Vector z) {
  return _mm256_blend_ps(_mm256_blend_ps(x, y, 0x92), z, 0x24);
}

/// Turns a0 a1 .., b0 b1 .. into a0 b0 a1 b1 .., which `deinterleave` undoes.
inline void interleave(Vector& a, Vector& b) {
  const __m256 low = _mm256_unpacklo_ps(a, b);
  const __m256 high = _mm256_unpackhi_ps(a, b);
  a = _mm256_permute2f128_ps(low, high, 0x20);
  b = _mm256_permute2f128_ps(low, high, 0x31);
}

inline void deinterleave(Vector& a, Vector& b) {
  const __m256 low = _mm256_permute2f128_ps(a, b, 0x20);
  const __m256 high = _mm256_permute2f128_ps(a, b, 0x31);
  a = _mm256_shuffle_ps(low, high, 0x88);
  b = _mm256_shuffle_ps(low, high, 0xdd);
}

// As 3 and 8 are coprime, a channel's eight elements fall in eight different lanes: one
// permutation puts them there.
inline void interleave(Vector& a, Vector& b, Vector& c) {
  const Vector x = permute<0, 3, 6, 1, 4, 7, 2, 5>(a);
  const Vector y = permute<5, 0, 3, 6, 1, 4, 7, 2>(b);
  const Vector z = permute<2, 5, 0, 3, 6, 1, 4, 7>(c);
  a = braid(x, y, z);
  b = braid(z, x, y);
  c = braid(y, z, x);
}

inline void deinterleave(Vector& a, Vector& b, Vector& c) {
  const Vector x = braid(a, b, c);
  const Vector y = braid(c, a, b);
  const Vector z = braid(b, c, a);
  a = permute<0, 3, 6, 1, 4, 7, 2, 5>(x);
  b = permute<1, 4, 7, 2, 5, 0, 3, 6>(y);
  c = permute<2, 5, 0, 3, 6, 1, 4, 7>(z);
}

/// Transposes a square with as many rows as a Vector has lanes.
inline void transpose_square(const float* x, int64_t x_stride, float* y, int64_t y_stride) {
  for (int half = 0; half < 8; half += 4) {
    // The loads move data between a vector's halves, which shuffles do slowly.
    __m256 rows[4];
    for (int i = 0; i < 4; ++i) {
      rows[i] = _mm256_loadu2_m128(x + (i + 4) * x_stride + half, x + i * x_stride + half);
    }
    const __m256 low01 = _mm256_unpacklo_ps(rows[0], rows[1]);
    const __m256 low23 = _mm256_unpacklo_ps(rows[2], rows[3]);
    const __m256 high01 = _mm256_unpackhi_ps(rows[0], rows[1]);
    const __m256 high23 = _mm256_unpackhi_ps(rows[2], rows[3]);
    _mm256_storeu_ps(y + half * y_stride, _mm256_shuffle_ps(low01, low23, 0x44));
    _mm256_storeu_ps(y + (half + 1) * y_stride, _mm256_shuffle_ps(low01, low23, 0xee));
    _mm256_storeu_ps(y + (half + 2) * y_stride, _mm256_shuffle_ps(high01, high23, 0x44));
    _mm256_storeu_ps(y + (half + 3) * y_stride, _mm256_shuffle_ps(high01, high23, 0xee));
  }
}

// Reductions, for simd/reducers.h.

/// What to OR into a maximum or minimum to keep its NaNs: every bit, where either is NaN.
inline Vector lost_nans(Vector x, Vector y) { return _mm256_cmp_ps(x, y, _CMP_UNORD_Q); }

/// The first `count` lanes of `x`, and the others of `rest`.
inline Vector keep_first(Vector x, int64_t count, Vector rest) {
  return _mm256_blendv_ps(rest, x, _mm256_castsi256_ps(first_lanes(count)));
}

/// All lanes reduced by the commutative `combine`, in every lane.
template <class Combine>
Vector reduce_lanes(Vector x, Combine combine) {
  x = combine(x, _mm256_permute2f128_ps(x, x, 1));
  x = combine(x, _mm256_permute_ps(x, _MM_SHUFFLE(1, 0, 3, 2)));
  return combine(x, _mm256_permute_ps(x, _MM_SHUFFLE(2, 3, 0, 1)));
}

/// Keeps GCC from loading a value again for each instruction that uses it.
inline Vector in_register(Vector x) {
  __m256 value = x;
  NNP_HINT(asm("" : "+x"(value)));
  return value;
}

inline float first_lane(Vector x) { return _mm256_cvtss_f32(x); }

/// Bit i is set if lane i is equal in both.
inline uint32_t equal_lanes(Vector x, Vector y) {
  return _mm256_movemask_ps(_mm256_cmp_ps(x, y, _CMP_EQ_OQ));
}

/// Bit i is set if lane i is NaN.
inline uint32_t nan_lanes(Vector x) {
  return _mm256_movemask_ps(_mm256_cmp_ps(x, x, _CMP_UNORD_Q));
}

// From floats to bytes, for simd/integer/integer_epilogue.h.

/// One byte for each lane of four Vectors.
struct Bytes {
  __m128i low;
  __m128i high;
};

inline Vector to_floats(Integers x) { return _mm256_cvtepi32_ps(x); }

/// Computes clamp(round(steps) + zero, low, high), with ties to even. No step may be NaN.
class ByteRounder {
 public:
  ByteRounder(int32_t zero, int32_t low, int32_t high)
      : most_(_mm256_set1_ps(static_cast<float>(high - zero))),
        zero_(_mm256_set1_epi16(static_cast<int16_t>(zero))),
        low_(_mm256_set1_epi8(static_cast<char>(low))) {}

  Bytes operator()(Vector a, Vector b, Vector c, Vector d) const {
    const __m256i bytes = _mm256_max_epu8(_mm256_packus_epi16(words(a, b), words(c, d)), low_);
    // Packing works on each half of a register apart. On Zen this undoes it faster than vpermd.
    const __m128i low = _mm256_castsi256_si128(bytes);
    const __m128i high = _mm256_extracti128_si256(bytes, 1);
    return {_mm_unpacklo_epi32(low, high), _mm_unpackhi_epi32(low, high)};
  }

 private:
  /// All that is too low for an integer becomes the lowest one, so only the top needs a bound.
  __m256i whole(Vector steps) const { return _mm256_cvtps_epi32(_mm256_min_ps(steps, most_)); }
  __m256i words(Vector a, Vector b) const {
    return _mm256_adds_epi16(_mm256_packs_epi32(whole(a), whole(b)), zero_);
  }

  __m256 most_;
  __m256i zero_;
  __m256i low_;
};

/// Stores the bytes of `kCount` Vectors (1, 2 or 4) from the `first`, which is a multiple of that.
template <int kCount>
[[gnu::always_inline]] inline void store_part(uint8_t* to, Bytes bytes, int first) {
  const __m128i half = first < 2 ? bytes.low : bytes.high;
  auto* halves = reinterpret_cast<__m128i*>(to);
  if constexpr (kCount == 1) {
    _mm_storeu_si64(to, first % 2 == 0 ? half : _mm_unpackhi_epi64(half, half));
  } else {
    _mm_storeu_si128(halves, half);
    if constexpr (kCount == 4) _mm_storeu_si128(halves + 1, bytes.high);
  }
}

// Products of bytes and 16-bit weights, for eight channels and two terms at a time.

/// A byte of each channel, repeated across the register, which takes only a load.
using Term = __m256i;
/// Two 16-bit numbers of each channel.
using Pair = __m256i;
using PairSums = std::array<Integers, 1>;

inline Term load_term(const uint8_t* from) { return _mm256_broadcastq_epi64(_mm_loadu_si64(from)); }

inline Pair pair_terms(Term first, Term second) {
  const __m256i order = _mm256_setr_epi16(-256, -248, -255, -247, -254, -246, -253, -245,  //
                                          -252, -244, -251, -243, -250, -242, -249, -241);
  return _mm256_shuffle_epi8(_mm256_blend_epi32(first, second, 0xcc), order);
}

inline Pair pair_weights(const int16_t* first, const int16_t* second) {
  const auto widen = [](const int16_t* from) {
    return _mm256_cvtepu16_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
  };
  return _mm256_or_si256(widen(first), _mm256_slli_epi32(widen(second), 16));
}

inline void add_products(PairSums& sums, Pair terms, Pair weights) {
  sums[0] += Integers(_mm256_madd_epi16(terms, weights));
}

/// For weights whose first halves are zero.
inline void add_second_products(PairSums& sums, Pair terms, Pair weights) {
  add_products(sums, terms, weights);
}

}  // namespace nnplay::avx2
