// The plain formulas that the tests of products and convolutions compare with.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "kernels/function.h"

namespace nnplay::test {

inline constexpr nnp_activation kFusedActivations[] = {{NNP_Identity, 0, 0},
                                                       {NNP_Clamp, -0.25F, 0.5F},
                                                       {NNP_HardSwish, 1 / 6.0F, 0.5F},
                                                       {NNP_LeakyRelu, 0.25F, 0},
                                                       {NNP_Clamp, 0, INFINITY}};

inline double activated(const nnp_activation& activation, double x) {
  const double alpha = activation.alpha;
  const double beta = activation.beta;
  switch (activation.function) {
    case NNP_Clamp: return std::clamp(x, alpha, beta);
    case NNP_HardSwish: return x * std::clamp(alpha * x + beta, 0.0, 1.0);
    case NNP_LeakyRelu: return x < 0 ? alpha * x : x;
    case NNP_Elu: return x < 0 ? alpha * std::expm1(x) : x;
    default: return x;
  }
}

inline int64_t padded(int64_t n) { return (n + 7) / 8 * 8; }

/// Where element (row, column) of a k x n matrix lies in its panels.
inline int64_t packed_index(int64_t k, int64_t n, int64_t row, int64_t column) {
  const int64_t panel = column / 16 * 16;
  return panel * k + row * std::min<int64_t>(16, padded(n) - panel) + column % 16;
}

/// The floats from the start of the first row to the end of the last.
inline int64_t span_of(int64_t rows, int64_t stride, int64_t columns) {
  return (rows - 1) * stride + columns;
}

}  // namespace nnplay::test
