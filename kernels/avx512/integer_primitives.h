// What the way from floats to bytes takes on AVX-512. Include simd/integer_epilogue.h instead.
#pragma once

#include "kernels/avx512/primitives.h"

namespace nnplay::avx512 {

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

}  // namespace nnplay::avx512
