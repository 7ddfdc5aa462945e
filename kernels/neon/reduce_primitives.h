// What reducing vectors takes on NEON, beyond xsimd. Include simd/reducers.h instead.
#pragma once

#include "kernels/neon/primitives.h"

namespace nnplay::NNP_ISA {

/// What to OR into a maximum or minimum to keep its NaNs: nothing, as the instructions keep them.
inline Vector lost_nans(Vector /*x*/, Vector /*y*/) { return vdupq_n_f32(0); }

/// The first `count` lanes of `x`, and the others of `rest`.
inline Vector keep_first(Vector x, int64_t count, Vector rest) {
  const int32x4_t lanes = {0, 1, 2, 3};
  return vbslq_f32(vcltq_s32(lanes, vdupq_n_s32(static_cast<int32_t>(count))), x, rest);
}

/// All lanes reduced by the commutative `combine`, in every lane.
template <class Combine>
Vector reduce_lanes(Vector x, Combine combine) {
  x = combine(x, shuffle<2, 3, 0, 1>(x, x));
  return combine(x, shuffle<1, 0, 3, 2>(x, x));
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

}  // namespace nnplay::NNP_ISA
