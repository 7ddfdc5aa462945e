// Rearrangements for the sets with four lanes. Their isa.h includes this, after it has defined
// `Vector` and `shuffle`.
#pragma once

#include <cstdint>

namespace nnplay::NNP_ISA {

inline Vector reverse(Vector x) { return shuffle<3, 2, 1, 0>(x, x); }

/// Turns a0 a1 .., b0 b1 .. into a0 b0 a1 b1 .., which `deinterleave` undoes.
inline void interleave(Vector& a, Vector& b) {
  const Vector low = shuffle<0, 4, 1, 5>(a, b);
  b = shuffle<2, 6, 3, 7>(a, b);
  a = low;
}

inline void deinterleave(Vector& a, Vector& b) {
  const Vector even = shuffle<0, 2, 4, 6>(a, b);
  b = shuffle<1, 3, 5, 7>(a, b);
  a = even;
}

// By way of the pairs of lanes that stay neighbours.
inline void interleave(Vector& a, Vector& b, Vector& c) {
  const Vector ab = shuffle<0, 4, 2, 6>(a, b);  // a0 b0 a2 b2
  const Vector ca = shuffle<0, 5, 2, 7>(c, a);  // c0 a1 c2 a3
  const Vector bc = shuffle<1, 5, 3, 7>(b, c);  // b1 c1 b3 c3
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
  for (int i = 0; i < 4; ++i) rows[i] = Vector::load_unaligned(x + i * x_stride);
  interleave(rows[0], rows[2]);
  interleave(rows[1], rows[3]);
  interleave(rows[0], rows[1]);
  interleave(rows[2], rows[3]);
  for (int i = 0; i < 4; ++i) rows[i].store_unaligned(y + i * y_stride);
}

/// All lanes reduced by the commutative `combine`, in every lane.
template <class Combine>
Vector reduce_lanes(Vector x, Combine combine) {
  x = combine(x, shuffle<2, 3, 0, 1>(x, x));
  return combine(x, shuffle<1, 0, 3, 2>(x, x));
}

}  // namespace nnplay::NNP_ISA
