// Winograd's minimal filtering: its forms, their matrices, and the layout of transformed weights.
//
// Along one axis, a tile of outputs y of a filter g over inputs x is
//   y = output((filter g) . (input x))
// where `.` multiplies element by element, once for each *point*. An image nests two such forms.
// The three transforms are Toom and Cook's: `filter` evaluates g as a polynomial at each point,
// `output` is the transpose of that for y, and `input` the transpose of Lagrange's interpolation.
#pragma once

#include <array>
#include <cstdint>

namespace nnplay::winograd {

/// F(outputs, taps), for a window that moves by `stride`.
struct Form {
  int outputs;
  int taps;
  int stride;

  bool operator==(const Form&) const = default;
  constexpr int inputs() const { return (outputs - 1) * stride + taps; }
  /// Each phase of a stride is a filter of its own, with as many points as it has inputs.
  constexpr int points() const { return inputs(); }
};

/// The first leaves its axis as it is. Larger tiles would lose too many digits.
inline constexpr std::array<Form, 12> kForms = {{{1, 1, 1},
                                                 {2, 3, 1},
                                                 {3, 3, 1},
                                                 {4, 3, 1},
                                                 {6, 3, 1},
                                                 {2, 5, 1},
                                                 {4, 5, 1},
                                                 {2, 7, 1},
                                                 {2, 3, 2},
                                                 {4, 3, 2},
                                                 {4, 2, 1},
                                                 {5, 4, 1}}};

/// No form has more. It has as many inputs as points.
inline constexpr int kMostPoints = 9;
inline constexpr int kMostTaps = 7;
inline constexpr int kMostOutputs = 6;

/// A volume is transformed along h and w alone, and a long filter in pieces. Each piece of each tap
/// along d is a *segment* of every point's product, whose rows are ordered (segment, channel).
inline constexpr int kMostSegments = 16;
/// Limits on the taps of a window, and on the pixels of x that a tile reads in one plane.
inline constexpr int kMostWindowTaps = 7 * 7 * 7;
inline constexpr int kMostTilePixels = 256;

/// Transformed weights are cut into slabs of this many output channels, the last perhaps of fewer.
/// A slab holds, for each point, a packed matrix of input channels x its output channels. So a core
/// reads its share of the weights as one stream, and keeps only one slab's sums.
inline constexpr int64_t kSlabColumns = 32;

template <class T>
struct Matrices {
  /// points x inputs
  T input[kMostPoints][kMostPoints]{};
  /// points x taps
  T filter[kMostPoints][kMostPoints]{};
  /// outputs x points
  T output[kMostPoints][kMostPoints]{};
};

/// Where polynomials are evaluated if there are `points`, the last of which is infinity. Numbers
/// near 1 and near each other's reciprocals lose the fewest digits, and these have so few bits that
/// `input` and `output` are exact in float32.
constexpr std::array<double, kMostPoints> finite_points(int points) {
  if (points == 6) return {0, 0.625, -0.625, 1.5, -1.5};
  return {0, 1, -1, 0.5, -0.5, 2, -2};
}

/// The polynomial whose roots are the first `count` of `at`, but for number `point`.
struct Polynomial {
  constexpr Polynomial(const std::array<double, kMostPoints>& at, int count, int point) {
    for (int root = 0; root < count; ++root) {
      if (root == point) continue;
      for (int i = count; i >= 0; --i) {
        coefficients[i] = (i > 0 ? coefficients[i - 1] : 0) - at[root] * coefficients[i];
      }
      if (point < count) value *= at[point] - at[root];
    }
  }

  double coefficients[kMostPoints] = {1};
  /// At that point, or 1 if it is not among them.
  double value = 1;
};

/// Fills in the points of the taps and inputs whose index is `phase` modulo the stride.
template <class T>
constexpr void add_phase(Matrices<T>& matrices, const Form& form, int phase) {
  const auto index = [&](int i) { return i * form.stride + phase; };
  const int taps = (form.taps - phase + form.stride - 1) / form.stride;
  if (taps == 1) {
    for (int i = 0; i < form.outputs; ++i) {
      matrices.input[index(i)][index(i)] = 1;
      matrices.filter[index(i)][phase] = 1;
      matrices.output[i][index(i)] = 1;
    }
    return;
  }
  const int infinity = form.outputs + taps - 2;
  const auto at = finite_points(infinity + 1);
  for (int point = 0; point <= infinity; ++point) {
    const Polynomial others(at, infinity, point);
    double power = 1;
    for (int i = 0; i <= infinity; ++i, power *= at[point]) {
      matrices.input[index(point)][index(i)] = static_cast<T>(others.coefficients[i]);
      if (point == infinity) continue;
      if (i < taps) matrices.filter[index(point)][index(i)] = static_cast<T>(power / others.value);
      if (i < form.outputs) matrices.output[i][index(point)] = static_cast<T>(power);
    }
  }
  matrices.filter[index(infinity)][index(taps - 1)] = 1;
  matrices.output[form.outputs - 1][index(infinity)] = 1;
}

template <class T>
constexpr Matrices<T> matrices_of(const Form& form) {
  Matrices<T> matrices;
  for (int phase = 0; phase < form.stride; ++phase) add_phase(matrices, form, phase);
  return matrices;
}

}  // namespace nnplay::winograd
