// SiLU and GELU, which follow every wide layer of many networks and cost as much as the layer. Both
// are x times the sigmoid of some function of x.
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

/// x / (1 + exp r), for r from -kSiluTail to kHighestExponent, at which it gives 0. The sum with 1
/// forgives this exp its last place.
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
struct Silu {
  template <int kCount>
  void operator()(Vector (&x)[kCount], Vector alpha) const {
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
};

/// x / (1 + exp(x (c0 + c1 x^2 + c2 x^4 + ...)))
template <int kCount, class... Coefficients>
[[gnu::always_inline]] inline void gate_by_odd_polynomial(Vector (&x)[kCount], Coefficients... c) {
  Vector r[kCount];
  unrolled<kCount>([&](int i) {
    r[i] =
        clamp(x[i] * polynomial(x[i] * x[i], c...), Vector(-kSiluTail), Vector(kHighestExponent));
  });
  divide_by_one_plus_exp(x, r);
}

/// For a negative x, 1 + erf would cancel. This is a minimax fit of the normal distribution's logit
/// up to 4.6: the factor of x is within 1e-7, and within 4e-4 of itself.
struct Gelu {
  template <int kCount>
  void operator()(Vector (&x)[kCount], Vector /*alpha*/) const {
    gate_by_odd_polynomial(x, -1.59576881F, -0.0726693943F, 6.77209391e-5F, 1.09860077e-4F,
                           -7.8387493e-6F, 2.60627331e-7F, -3.48588691e-9F);
  }
};

/// (1 + tanh u) / 2 is the sigmoid of 2u.
struct GeluTanh {
  template <int kCount>
  void operator()(Vector (&x)[kCount], Vector /*alpha*/) const {
    gate_by_odd_polynomial(x, -1.59576912F, -1.59576912F * 0.044715F);
  }
};

/// Applies one of those three to an operand whose step is 1.
template <class Function>
[[gnu::flatten]] void gate_rows(const nnp_map_block& block) {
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
    Function()(v, alpha);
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
      Function()(v, alpha);
      float* to = y + row * y_stride + at;
      count == kLanes ? store(to, v[0]) : store_first(to, v[0], count);
    }
  }
}

}  // namespace nnplay::NNP_ISA
