// Folds arithmetic with a constant for each channel, such as BatchNormalization, into the layer
// before it.
//
//   layer(x, w, b) + c   =>   layer(x, w, b + c)         and likewise -
//   layer(x, w, b) * c   =>   layer(x, w * c, b * c)     and likewise /
//
// The layer has no activation and no other consumer, and c is finite. A scale also needs constant
// weights and no residual, which it would miss. The weights are never changed in place, and ones
// that are shared are not copied for the sake of a scale. Quantised weights keep their codes, and
// take it into their scales.
#include "converter/builder/quantized.h"
#include "converter/passes/rewrite.h"

namespace nnplay::converter {
namespace {

/// Absent if that would take a copy of shared weights, or cannot be done at conversion.
Value scaled_weights(Value weights, Value factors) {
  if (is_own_constant(weights)) return weights * factors;
  if (!has_one_use(weights)) return {};
  if (weights.made_by<Transpose>() && weights.rank() == 2) {
    const Value scaled = scaled_weights(weights.node->input(0), swap_axes(factors, 0, 1));
    return scaled ? swap_axes(scaled, 0, 1) : Value{};
  }
  const auto* blocks = weights.made_by<CodedWeights>();
  if (blocks == nullptr || (blocks->block > 1 && factors.extent(blocks->axis) != 1)) return {};
  const Node& coded = *weights.node;
  const Value scales = coded.input(CodedWeights::kScales) * factors;
  return coded_weights(coded.input(CodedWeights::kCodes), scales, coded.input(CodedWeights::kZeros),
                       *blocks);
}

Value fold_into(Layer layer, const ScaleOrShift& change) {
  Value& weights = layer.inputs[kWeights];
  Value& bias = layer.inputs[kBias];
  const Value vector = change.vector;
  if (!change.is_scale) {
    bias = bias ? bias + vector : vector;
    return layer.build();
  }
  if (layer.inputs[kResidual]) return {};
  if (layer.op.as<IntegerLayer>()) {
    layer.inputs[IntegerLayer::kScales] = layer.inputs[IntegerLayer::kScales] * vector;
  } else {
    // A convolution's weights have the output channels first, and a product's last.
    Shape along(weights.rank(), 1);
    (layer.op.as<Conv>() ? along.front() : along.back()) = vector.extent(0);
    weights = scaled_weights(weights, reshape(vector, along));
    if (!weights) return {};
  }
  if (bias) bias = bias * vector;
  return layer.build();
}

Value folded_into_layer(Node& node) {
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

int64_t fold_scale_and_bias(Graph& graph) { return rewrite(graph, folded_into_layer); }

}  // namespace nnplay::converter
