// What each primitive does with one axis of its inputs.
#pragma once

#include <optional>

#include "converter/ir/graph/primitives.h"

namespace nnplay::converter {

/// Of a Recurrent's x and y. Its first and last states lack it.
inline constexpr int kStepAxis = 1;
/// How many nodes back a tensor is followed to prove something of it.
inline constexpr int kLongestProof = 16;

/// Null unless the node is a convolution or a pooling.
const Window* window_of(const Node& node);

/// The axis of the first output whose each index is computed from the same index, and no other,
/// along this axis of an input. A Reshape has none.
std::optional<int> axis_after(const Node& node, int input, int axis);

/// Whether the node slides a window along this axis of its input, slices it, or pads it.
bool moves_along(const Node& node, int axis);

/// Whether `x` can be shown to be the same all along this axis.
bool is_same_along(Value x, int axis, int depth = kLongestProof);

}  // namespace nnplay::converter
