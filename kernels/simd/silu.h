// SiLU, which follows every wide layer of many networks and costs as much as the layer.
//
// One vector's operations form a chain of some 60 cycles, longer than the processor looks ahead. So
// several vectors, from several rows if the rows are short, take each operation in turn.
#pragma once

#include <algorithm>

#include "kernels/map.h"
#include "kernels/simd/elementary.h"
#include "kernels/simd/epilogue.h"

namespace nnplay::NNP_ISA {

/// Up to here exp is far from overflowing.
inline constexpr float kSiluTail = 87.0F;

/// x / (1 + exp r), for r up to kSiluTail. The sum with 1 forgives this exp its last place.
template <int kCount>
[[gnu::always_inline]] inline void divide_by_one_plus_exp(Vector (&x)[kCount],
                                                          Vector (&r)[kCount]) {
  const Vector bias(kRounder + 127);
  Vector biased[kCount];
  Vector sum[kCount];
  const auto each = [](const auto& step) { unrolled<kCount>(step); };
  each([&](int i) { biased[i] = fma(r[i], Vector(1.44269504F), bias); });
  each([&](int i) { r[i] = fma(biased[i] - bias, Vector(-0.693147181F), r[i]); });
  // A minimax fit of exp r up to ln 2 / 2.
  each([&](int i) { sum[i] = polynomial(r[i], 0.0418979768F, 0.00829030631F); });
  each([&](int i) { sum[i] = fma(sum[i], r[i], Vector(0.166676366F)); });
  each([&](int i) { sum[i] = fma(sum[i], r[i], Vector(0.499991492F)); });
  each([&](int i) { sum[i] = fma(sum[i], r[i], Vector(0.999999707F)); });
  each([&](int i) { sum[i] = fma(sum[i], r[i], Vector(1.0F)); });
  each([&](int i) { x[i] /= fma(sum[i], from_bits(bits_of(biased[i]) << 23), Vector(1.0F)); });
}

/// The same for any r.
[[gnu::noinline]] inline Vector silu_with_tail(Vector x, Vector r) {
  Vector usual[] = {x};
  Vector bounded[] = {clamp(r, Vector(-kSiluTail), Vector(kSiluTail))};
  divide_by_one_plus_exp(usual, bounded);
  return xsimd::select(r > Vector(kSiluTail), times_sigmoid(x, -r), usual[0]);
}

/// x / (1 + exp(-alpha x))
template <int kCount>
[[gnu::always_inline]] inline void silu(Vector (&x)[kCount], Vector alpha) {
  Vector r[kCount];
  unrolled<kCount>([&](int i) { r[i] = at_least(x[i] * -alpha, Vector(-kSiluTail)); });
  // Compared as integers, a NaN cannot hide another vector's large value.
  Integers largest = bits_of(r[0]);
  unrolled<kCount>([&](int i) { largest = xsimd::max(largest, bits_of(r[i])); });
  if (xsimd::any(largest > bits_of(Vector(kSiluTail)))) [[unlikely]] {
    unrolled<kCount>([&](int i) { x[i] = silu_with_tail(x[i], r[i]); });
  } else {
    divide_by_one_plus_exp(x, r);
  }
}

/// For an operand whose step is 1.
[[gnu::flatten]] inline void silu_rows(const nnp_map_block& block) {
  constexpr int kTogether = 4;
  const auto* x = static_cast<const float*>(block.operand[0].data);
  auto* y = static_cast<float*>(block.result.data);
  const int64_t x_stride = block.operand[0].row_stride;
  const int64_t y_stride = block.result.row_stride;
  const int64_t rows = block.rows;
  const int64_t columns = block.columns;
  const Vector alpha(block.alpha);
  const auto together = [&](int64_t row, int64_t column, int64_t x_step, int64_t y_step) {
    Vector v[kTogether];
    unrolled<kTogether>([&](int i) { v[i] = load(x + row * x_stride + column + i * x_step); });
    silu(v, alpha);
    unrolled<kTogether>([&](int i) { store(y + row * y_stride + column + i * y_step, v[i]); });
  };

  const int64_t wide = columns & -int64_t{kTogether * kLanes};
  for (int64_t row = 0; wide > 0 && row < rows; ++row) {
    for (int64_t at = 0; at < wide; at += kTogether * kLanes) together(row, at, kLanes, kLanes);
  }
  for (int64_t at = wide; at < columns; at += kLanes) {
    const int64_t count = std::min<int64_t>(kLanes, columns - at);
    int64_t row = 0;
    for (; count == kLanes && row + kTogether <= rows; row += kTogether) {
      together(row, at, x_stride, y_stride);
    }
    for (; row < rows; ++row) {
      Vector v[] = {load_first(x + row * x_stride + at, count)};
      silu(v, alpha);
      float* to = y + row * y_stride + at;
      count == kLanes ? store(to, v[0]) : store_first(to, v[0], count);
    }
  }
}

}  // namespace nnplay::NNP_ISA
