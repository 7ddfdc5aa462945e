// The vector operations that take special instructions on AVX2. Include simd/vector.h instead.
#pragma once

#include <immintrin.h>

#include <cstdint>

#include <xsimd/xsimd.hpp>

namespace nnplay::avx2 {

// With plain xsimd::avx2, `fma` would be a multiplication and an addition.
using Arch = xsimd::fma3<xsimd::avx2>;
using Vector = xsimd::batch<float, Arch>;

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

/// min(max(x, low), high), keeping a NaN in x: the instructions give their second operand then.
inline Vector clamp(Vector x, Vector low, Vector high) {
  return _mm256_min_ps(high, _mm256_max_ps(low, x));
}

}  // namespace nnplay::avx2
