// Folds arithmetic with a constant for each channel into the layer after it.
//
//   layer(x * c, w, b)   =>   layer(x, c * w, b)           and likewise /
//   layer(x + c, w, b)   =>   layer(x, w, b + c . w)       and likewise -
//
// The arithmetic has no other consumer, c is finite, and the weights are constant and the layer's
// own. A shift is never folded into a convolution that pads, since the padding is not shifted.
#include <algorithm>

#include "converter/passes/rewrite.h"

namespace nnplay::converter {
namespace {

/// A folded shift cancels against the products after they are rounded. Against inputs of order one,
/// this much costs four bits.
constexpr double kLargestShift = 16;

bool pads(const Conv& conv) {
  return std::any_of(conv.window.begin(), conv.window.end(), [](const WindowAxis& axis) {
    return axis.round_up || !at_most(axis.pad_before, 0) || !at_most(axis.pad_after, 0);
  });
}

/// Each weight times the element of `vector` for the input channel that it reads.
Value weighted(Value weights, Value vector, const Conv* conv) {
  if (conv == nullptr) return weights * unsqueeze(vector, {1});
  const Dim& channels = weights.extent(1);
  const Value grouped =
      reshape(weights, {conv->groups, floor_div(weights.extent(0), conv->groups), channels,
                        element_count(part_of(weights.shape(), 2, weights.rank()))});
  return reshape(grouped * reshape(vector, {conv->groups, 1, channels, 1}), weights.shape());
}

/// The sum of the weights of each output channel.
Value sums(Value weights, const Conv* conv) {
  return conv ? reduce(ReduceOp::Sum, merge_axes(weights, 1, weights.rank()), {1}, false)
              : reduce(ReduceOp::Sum, weights, {0}, false);
}

Value folded_into_next(Node& node) {
  const auto* conv = node.as<Conv>();
  if (!conv && !(node.as<MatMul>() && node.input(kWeights).rank() == 2)) return {};
  std::vector<Value> inputs = node.inputs();
  inputs.resize(kResidual + 1);
  Value& x = inputs[kX];
  Value& weights = inputs[kWeights];
  Value& bias = inputs[kBias];
  const int axis = conv ? 1 : x.rank() - 1;
  if (!is_own_constant(weights) ||
      x.extent(axis) != (conv ? weights.extent(1) * conv->groups : weights.extent(0))) {
    return {};
  }
  for (double gain = 1; has_one_use(x);) {
    const auto change = ScaleOrShift::making(x, axis);
    if (!change) break;
    const double size = gain * largest_magnitude(change->vector);
    if (change->is_scale) {
      weights = weighted(weights, change->vector, conv);
      gain = size;
    } else {
      if ((conv && pads(*conv)) || size > kLargestShift) break;
      const Value term = sums(weighted(weights, change->vector, conv), conv);
      bias = bias ? bias + term : term;
    }
    x = change->x;
  }
  return x == node.input(kX) ? Value{} : add_primitive(node.op(), inputs, node.output().type());
}

}  // namespace

int64_t fold_into_next_layer(Graph& graph) { return rewrite(graph, folded_into_next); }

}  // namespace nnplay::converter
