// What reducing vectors takes on AVX-512, beyond xsimd. Include simd/reducers.h instead.
#pragma once

#include "kernels/avx512/primitives.h"

namespace nnplay::avx512 {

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

}  // namespace nnplay::avx512
