// Arithmetic with a constant for each channel, and when a layer's parameters can take it in.
#pragma once

#include <optional>

#include "converter/passes/rewriting/exactness.h"

namespace nnplay::converter {

/// x + c, c + x, x - c, x * c, c * x or x / c, in float32 with a finite c.
struct ScaleOrShift {
  Value x;
  /// What x is multiplied by, or what is added to it, along the axis.
  Value vector;
  bool is_scale;
  /// Whether the vector is the rounded reciprocal of c.
  bool divides;

  /// How `value` is made, if it is so, with a c that is a `vector_along` x's `axis`.
  static std::optional<ScaleOrShift> making(Value value, int axis);

  /// Whether a scale rounds nothing, wherever it is applied.
  bool is_exact() const { return has_at_most_bits(vector, 1); }

  /// Whether a scale is modest, and neither the weights nor the bias overflow under it, nor do
  /// weights that matter underflow. Either may be absent.
  bool keeps_in_range(Value weights, Value bias) const;

  /// Whether a shift can be summed with a bias, or with none, ahead of the other terms. They are
  /// then rounded at the size of that sum, so neither may be large; and a shift that takes the bias
  /// away again is there for its rounding. `result` is the shifted value.
  bool can_join(Value bias, Value result, int axis) const;
};

}  // namespace nnplay::converter
