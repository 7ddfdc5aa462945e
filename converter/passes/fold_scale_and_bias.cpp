// Folds arithmetic with a constant for each channel, such as BatchNormalization, into the layer
// before it.
//
//   layer(x, w, b) + c   =>   layer(x, w, b + c)         and likewise -
//   layer(x, w, b) * c   =>   layer(x, w * c, b * c)     and likewise /
//
// The layer has no activation, residual or other consumer, and c is finite. A scale needs constant
// weights, which stay in range under it. They are never changed in place, and ones that are shared
// are not copied. Quantised weights keep their codes, and take it into their scales.
//
// Both change how the result is rounded, and a layer flushes denormals, so neither is done where
// the model can tell. Sums that may be exact take no scale but a power of two, and no shift but a
// round number, wherever they go. A shift is not large, and does not cancel the bias. One that is
// left becomes a residual or an Affine, which the layer adds last.
#include "converter/ir/builder/quantized.h"
#include "converter/passes/rewriting/rewrite.h"
#include "converter/passes/rewriting/scale_or_shift.h"
#include "converter/passes/rewriting/sensitivity.h"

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

/// The constant that a layer's integer codes are multiplied by, if it has such weights.
Value scales_of_codes(const Node& layer) {
  if (is_layer_at(layer, LayerPrecision::Int8)) return layer.input(Int8Input::kScales);
  const Value weights = under_views(layer.input(kWeights));
  return weights.made_by<CodedWeights>() ? weights.node->input(CodedWeights::kScales) : Value{};
}

bool can_take_scale(const Node& layer, const ScaleOrShift& change, Value y,
                    const Sensitivity& sensitivity) {
  const Value scales = scales_of_codes(layer);
  const Value weights = scales ? scales : layer.input(kWeights);
  const Value bias = layer.input(kBias);
  if (!is_constant(weights) || !change.keeps_in_range(weights, bias)) return false;
  // Integer sums are multiplied once they are complete, just as the model writes it.
  if (is_layer_at(layer, LayerPrecision::Int8) && uniform_value(scales) == 1 && !bias &&
      !change.divides)
    return true;
  if (sensitivity.tells(y, kNearZero)) return false;
  const bool may_be_exact =
      scales ? change.divides && has_round_numbers(scales) : is_hand_written(layer);
  return change.is_exact() || !(may_be_exact || sensitivity.tells(y, kLastBit));
}

bool can_take_shift(const Node& layer, const ScaleOrShift& change, Value y,
                    const Sensitivity& sensitivity) {
  // A float layer starts its sums from the bias, and an integer one adds it last.
  const Value bias = layer.input(kBias);
  const bool in_integers = is_layer_at(layer, LayerPrecision::Int8);
  if (in_integers && !bias) return true;
  const bool spoils_exact_sums = !in_integers && is_constant(layer.input(kWeights)) &&
                                 !has_round_numbers(change.vector) && is_hand_written(layer);
  return !spoils_exact_sums && !sensitivity.tells(y, kLastBit | kNearZero) &&
         change.can_join(bias, y, channel_axis_of(layer));
}

Value fold_into(Layer layer, const ScaleOrShift& change) {
  Value& weights = layer.inputs[kWeights];
  Value& bias = layer.inputs[kBias];
  const Value vector = change.vector;
  if (!change.is_scale) {
    bias = bias ? bias + vector : vector;
    return layer.build();
  }
  if (layer.common.precision == LayerPrecision::Int8) {
    layer.inputs[Int8Input::kScales] = layer.inputs[Int8Input::kScales] * vector;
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

Value folded_into_layer(Node& node, const Sensitivity& sensitivity) {
  if (!node.as<Elementwise>()) return {};
  for (const Value input : node.inputs()) {
    const std::optional<Layer> layer = Layer::making(input);
    if (!layer || layer->inputs[kResidual] || input.shape() != node.output().shape()) continue;
    const auto change = ScaleOrShift::making(node.output(), layer->channel_axis);
    if (!change || change->x != input) continue;
    const auto can_take = change->is_scale ? can_take_scale : can_take_shift;
    if (can_take(*input.node, *change, node.output(), sensitivity))
      return fold_into(*layer, *change);
  }
  return {};
}

}  // namespace

int64_t fold_scale_and_bias(Graph& graph, const Sensitivity& sensitivity) {
  return rewrite(graph, [&](Node& node) { return folded_into_layer(node, sensitivity); });
}

}  // namespace nnplay::converter
