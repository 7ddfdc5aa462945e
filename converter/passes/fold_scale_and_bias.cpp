// Folds arithmetic with a constant for each channel, such as BatchNormalization, into the layer
// before it.
//
//   layer(x, w, b) + c   =>   layer(x, w, b + c)         and likewise -
//   layer(x, w, b) * c   =>   layer(x, w * c, b * c)     and likewise /
//
// The layer has no activation and no other consumer, and c is finite. A scale also needs constant
// weights and no residual, which it would miss. The weights are never changed in place, and ones
// that are shared are not copied for the sake of a scale.
#include "converter/passes/rewrite.h"

namespace nnplay::converter {
namespace {

Value fold_into(Layer layer, const ScaleOrShift& change) {
  Value& weights = layer.inputs[kWeights];
  Value& bias = layer.inputs[kBias];
  const Value vector = change.vector;
  if (!change.is_scale) {
    bias = bias ? bias + vector : vector;
    return layer.build();
  }
  if (layer.inputs[kResidual] || !is_own_constant(weights)) return {};
  // A convolution's weights have the output channels first, and a product's last.
  weights = weights * (layer.op.as<Conv>() ? per_channel(vector, weights.rank() + 1) : vector);
  if (bias) bias = bias * vector;
  return layer.build();
}

Value fold(Node& node) {
  if (!node.as<Elementwise>()) return {};
  for (const Value input : node.inputs()) {
    const std::optional<Layer> layer = Layer::making(input);
    if (!layer || input.shape() != node.output().shape()) continue;
    const auto change = ScaleOrShift::making(node.output(), layer->channel_axis);
    if (change && change->x == input) return fold_into(*layer, *change);
  }
  return {};
}

}  // namespace

int64_t fold_scale_and_bias(Graph& graph) { return rewrite(graph, fold); }

}  // namespace nnplay::converter
