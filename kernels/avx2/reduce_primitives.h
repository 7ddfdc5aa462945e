// What reducing vectors takes on AVX2, beyond xsimd. Include simd/reducers.h instead.
#pragma once

#include "kernels/avx2/primitives.h"

namespace nnplay::avx2 {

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
  asm("" : "+x"(value));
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

}  // namespace nnplay::avx2
