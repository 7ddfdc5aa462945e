// What the way from floats to bytes takes on AVX2. Include simd/integer_epilogue.h instead.
#pragma once

#include "kernels/avx2/primitives.h"

namespace nnplay::avx2 {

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

}  // namespace nnplay::avx2
