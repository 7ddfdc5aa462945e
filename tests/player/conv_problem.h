// Convolutions on strided arrays, and what plain formulas in double make of them.
#pragma once

#include <cmath>
#include <numeric>

#include "tests/kernels/kernel_sets.h"
#include "tests/kernels/layer_reference.h"
#include "tests/player/step_rig.h"

namespace nnplay::test {

using Sizes = std::vector<int64_t>;

/// Not fused by the kernels, so the steps have to apply it.
inline constexpr nnp_activation kUnfused = {NNP_Elu, 0.25F, 0};

/// An array with `gap` unused elements after each item along `gapped_axis`.
struct Array {
  explicit Array(const Sizes& extents, int64_t gap = 0, size_t gapped_axis = 0)
      : extents(extents), strides(extents.size(), 1), data(lay_out(gap, gapped_axis), kUntouched) {}

  int64_t lay_out(int64_t gap, size_t gapped_axis) {
    for (size_t axis = extents.size() - 1; axis-- > 0;) {
      strides[axis] = strides[axis + 1] * extents[axis + 1] + (axis == gapped_axis ? gap : 0);
    }
    return strides[0] * extents[0];
  }

  float& at(const Sizes& index) const {
    return data[std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0})];
  }

  player::Tensor in(StepBench& rig) const { return rig.tensor(data.data(), extents, strides); }

  Sizes extents;
  Sizes strides;
  Guarded<float> data;
};

inline std::unique_ptr<schema::Activation> in_schema(const nnp_activation& activation) {
  return std::make_unique<schema::Activation>(static_cast<schema::MapOp>(activation.function),
                                              activation.alpha, activation.beta);
}

class LayerTest : public KernelTest {
 protected:
  void SetUp() override {
    ASSERT_TRUE(kernels().product && kernels().depthwise && kernels().map)
        << "a family of kernels was not linked in from the static library";
  }

  /// Runs `compute(threads)` with several splits. Each must give the same bits, which are near
  /// `expected(index)` in the elements of y and untouched between them.
  template <class Compute, class Expected>
  static void check(const Array& y, const Compute& compute, const Expected& expected) {
    compute(1);
    const std::vector<float> serial(y.data.begin(), y.data.end());
    double worst = 0;
    for_each_index(y.extents, [&](const Sizes& index) {
      const double error = std::abs(y.at(index) - expected(index));
      if (std::isnan(error) || error > worst) worst = error;
      y.at(index) = kUntouched;
    });
    EXPECT_LT(worst, 5e-5);
    EXPECT_EQ(std::ranges::count(y.data, kUntouched), y.data.size());
    for (const int threads : {2, 3}) {
      std::ranges::fill(y.data, kUntouched);
      compute(threads);
      EXPECT_TRUE(std::ranges::equal(y.data, serial)) << threads << " threads";
    }
  }
};

struct ConvCase {
  const char* name;
  Sizes x;
  Sizes y;
  /// Taps, stride, dilation and padding, for w, then h, then d.
  std::vector<std::array<int, 4>> window;
  int groups = 1;
  bool depthwise = false;
};

/// A case with its operands.
struct ConvProblem {
  ConvProblem(const ConvCase& conv, int64_t gap, size_t gapped_axis)
      : conv(conv),
        matrices(conv.depthwise ? 1 : conv.groups),
        inputs(conv.x[4] / conv.groups),
        columns(conv.y[4] / matrices),
        depth(axis(0)[0] * axis(1)[0] * axis(2)[0] * inputs),
        x(conv.x, gap, gapped_axis),
        weights({matrices * depth * padded(columns)}),
        bias({matrices * padded(columns)}),
        residual(conv.y, 2 * gap, 3),
        y(conv.y, gap, gapped_axis) {
    for (int i = 0; i < 3; ++i) operation.window.emplace_back(axis(i)[0], axis(i)[1], axis(i)[2]);
    operation.groups = conv.groups;
    if (conv.depthwise) operation.algorithm = schema::ConvAlgorithm::Depthwise;
  }

  /// For d, h and w.
  std::array<int, 4> axis(size_t i) const {
    return 2 - i < conv.window.size() ? conv.window[2 - i] : std::array{1, 1, 1, 0};
  }

  void attach(StepBench& rig) const {
    rig.reads = {x.in(rig), weights.in(rig), bias.in(rig), residual.in(rig)};
    rig.writes = {y.in(rig)};
    rig.arguments = {axis(0)[3], axis(1)[3], axis(2)[3]};
  }

  /// Calls `visit(x, weight)` for each term of an output. x is 0 in the padding.
  template <class Visit>
  void for_each_term(const Sizes& at, const Visit& visit) const {
    const int64_t matrix = at[4] / columns;
    const int64_t column = at[4] % columns;
    const int64_t first_input = at[4] / (conv.y[4] / conv.groups) * inputs;
    const float* panels = weights.data.data() + matrix * depth * padded(columns);
    int64_t row = -inputs;
    for_each_index({axis(0)[0], axis(1)[0], axis(2)[0]}, [&](const Sizes& tap) {
      row += inputs;
      int64_t pixel = at[0] * x.strides[0] + first_input;
      bool inside = true;
      for (int i = 0; i < 3; ++i) {
        const auto [taps, stride, dilation, padding] = axis(i);
        const int64_t position = at[i + 1] * stride + tap[i] * dilation - padding;
        inside = inside && position >= 0 && position < conv.x[i + 1];
        pixel += position * x.strides[i + 1];
      }
      for (int64_t c = 0; c < inputs; ++c) {
        visit(inside ? double{x.data[pixel + c]} : 0,
              panels[packed_index(depth, columns, row + c, column)]);
      }
    });
  }

  double sum(const Sizes& at) const {
    double sum =
        double{bias.data[at[4] / columns * padded(columns) + at[4] % columns]} + residual.at(at);
    for_each_term(at, [&](double input, double weight) { sum += input * weight; });
    return sum;
  }

  const ConvCase& conv;
  int64_t matrices, inputs, columns, depth;
  Array x, weights, bias, residual, y;
  schema::ConvT operation;
};

}  // namespace nnplay::test
