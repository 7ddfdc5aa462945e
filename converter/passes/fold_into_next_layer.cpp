// Folds a constant factor for each channel into the layer after it.
//
//   layer(x * c, w, b)   =>   layer(x, c * w, b)           and likewise /
//
// The product has no other consumer, and the weights are constant, the layer's own, and stay in
// range. Unless c is a power of two, they are not hand-written, and the model cannot tell the
// result's last bit. A c above 1 needs an x without denormals, which the layer would flush.
//
// A shift is never folded: a mean that is taken from x would cancel in the bias instead, after the
// products had been rounded at its size.
#include "converter/passes/rewriting/rewrite.h"
#include "converter/passes/rewriting/scale_or_shift.h"
#include "converter/passes/rewriting/sensitivity.h"

namespace nnplay::converter {
namespace {

/// Whether x has no denormals that count: it is made of integers, or by a product.
bool is_flushed(Value x) {
  x = under_views(x);
  const Node* conversion = made_by(x, MapOp::Cast);
  return conversion != nullptr ? !is_float(conversion->input(0).element())
                               : fused_activation(*x.node) != nullptr;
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

Value folded_into_next(Node& node, const Sensitivity& sensitivity) {
  const auto* conv = at_full_precision<Conv>(node);
  if (!conv && !(at_full_precision<MatMul>(node) && node.input(kWeights).rank() == 2)) return {};
  std::vector<Value> inputs = node.inputs();
  Value& x = inputs[kX];
  Value& weights = inputs[kWeights];
  const int axis = conv ? 1 : x.rank() - 1;
  if (!is_own_constant(weights) ||
      x.extent(axis) != (conv ? weights.extent(1) * conv->groups : weights.extent(0))) {
    return {};
  }
  while (has_one_use(x)) {
    const auto change = ScaleOrShift::making(x, axis);
    if (!change || !change->is_scale || !change->keeps_in_range(weights, {}) ||
        (largest_magnitude(change->vector) > 1 && !is_flushed(change->x)) ||
        (!change->is_exact() &&
         (is_hand_written(node) || sensitivity.tells_of_sums(node, kLastBit)))) {
      break;
    }
    weights = weighted(weights, change->vector, conv);
    x = change->x;
  }
  return x == node.input(kX) ? Value{} : add_primitive(node.op(), inputs, node.output().type());
}

}  // namespace

int64_t fold_into_next_layer(Graph& graph, const Sensitivity& sensitivity) {
  return rewrite(graph, [&](Node& node) { return folded_into_next(node, sensitivity); });
}

}  // namespace nnplay::converter
