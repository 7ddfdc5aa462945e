// A layer between bytes computes in integers.
//
//   layer(dequantize(x), coded weights, bias, residual)   ->   IntegerLayer(x, ...) in float32
//   quantize(that)                                        ->   IntegerLayer(x, ...) in bytes
//
// The weights must have one scale for each output channel, and the bias must be a constant. It
// joins the sums where it is a whole number of their units, as quantisers make it.
#include "converter/builder/quantized.h"
#include "converter/passes/rewrite.h"

namespace nnplay::converter {
namespace {

/// Leaves half the range of a sum to its terms.
constexpr double kLargestOffset = 1 << 30;
/// The most terms of 255 * 255 that fit in the other half.
constexpr int64_t kMostTerms = (1 << 30) / (255 * 255);

/// The bias in units of `scales`, if it is that but for the rounding of floats.
Value as_offsets(Value bias, Value scales) {
  std::vector<int64_t> offsets;
  for (const double units : tensor_of(bias / scales)->reals()) {
    const double error = std::abs(units - std::round(units));
    if (!(std::abs(units) <= kLargestOffset && error <= 1e-6 * std::abs(units))) return {};
    offsets.push_back(std::llround(units));
  }
  return constant(bias.graph(), Tensor::of_integers(offsets, ElementType::I32));
}

/// Whether no input can take a sum past 32 bits.
bool sums_fit(const ChannelCodes& weights, int channel_axis) {
  const Dim terms = floor_div(element_count(weights.codes.shape()), weights.scales.extent(0));
  if (terms.value() <= kMostTerms) return true;
  Value sizes = cast(move_axis(weights.codes, channel_axis, -1), ElementType::F32);
  if (weights.zeros) sizes = sizes - cast(weights.zeros, ElementType::F32);
  sizes = merge_axes(apply(MapOp::Abs, sizes), 0, sizes.rank() - 1);
  return largest_magnitude(reduce(ReduceOp::Sum, sizes, {0})) * UINT8_MAX <= kLargestOffset;
}

Value from_bytes(Node& node) {
  const auto* conv = node.as<Conv>();
  const auto* product = node.as<MatMul>();
  if (!conv && !(product && node.input(kWeights).rank() == 2)) return {};
  const std::optional<Coded> x = as_dequantized(node.input(kX));
  const Value bias = node.input(kBias);
  if (!x || (bias && !is_constant(bias)) || element_count(node.input(kWeights).shape()) == 0) {
    return {};
  }
  const int channel_axis = conv ? 0 : 1;
  const std::optional<ChannelCodes> weights = as_channel_codes(node.input(kWeights), channel_axis);
  if (!weights || !sums_fit(*weights, channel_axis)) return {};

  IntegerLayer layer{.activation = conv ? conv->activation : product->activation};
  if (conv) {
    layer.window = conv->window;
    layer.groups = conv->groups;
  }
  std::vector<Value> inputs(IntegerLayer::kInputs);
  inputs[kX] = x->value;
  inputs[kWeights] = weights->codes;
  inputs[IntegerLayer::kWeightZeros] = weights->zeros;
  inputs[IntegerLayer::kXZero] = scalar_like(x->value, Dim(x->coding.zero));
  const Value scales = inputs[IntegerLayer::kScales] = weights->scales * x->coding.scale;
  if (!is_finite(scales)) return {};
  if (bias) inputs[IntegerLayer::kOffsets] = as_offsets(bias, scales);
  if (!inputs[IntegerLayer::kOffsets]) inputs[kBias] = bias;
  inputs[kResidual] = node.input(kResidual);
  if (const std::optional<Coded> residual = as_dequantized(inputs[kResidual])) {
    inputs[kResidual] = residual->value;
    layer.residual = residual->coding;
  }
  return add_primitive(layer, inputs, node.output().type());
}

/// Expresses the layer in steps of y, which spares the step a division and a pass. That is possible
/// if its activation commutes with scaling, and all that it adds up has a constant factor.
void count_in_steps(IntegerLayer& layer, std::vector<Value>& inputs) {
  const bool commutes =
      layer.activation.op == MapOp::Identity || layer.activation.op == MapOp::Clamp;
  const Value residual = inputs[kResidual];
  if (!commutes || (residual && residual.element() != ElementType::U8)) return;
  const float step = layer.y.scale;
  const Value scales = inputs[IntegerLayer::kScales] / step;
  const float residual_scale = layer.residual.scale / step;
  if (!is_finite(scales) || !std::isnormal(residual_scale)) return;
  inputs[IntegerLayer::kScales] = scales;
  if (inputs[kBias]) inputs[kBias] = inputs[kBias] / step;
  layer.residual.scale = residual_scale;
  layer.activation.alpha /= step;
  layer.activation.beta /= step;
  layer.y.scale = 1;
}

Value to_bytes(Node& node) {
  const std::optional<Coded> y = as_quantized(node.output());
  if (!y || !y->value.made_by<IntegerLayer>() || !has_one_use(y->value) ||
      !has_one_use(node.input(0))) {
    return {};
  }
  IntegerLayer layer = *y->value.made_by<IntegerLayer>();
  std::vector<Value> inputs = y->value.node->inputs();
  layer.y = y->coding;
  count_in_steps(layer, inputs);
  return add_primitive(layer, inputs, node.output().type());
}

}  // namespace

int64_t make_integer_layers(Graph& graph) {
  return rewrite(graph, [](Node& node) {
    const Value layer = from_bytes(node);
    return layer ? layer : to_bytes(node);
  });
}

}  // namespace nnplay::converter
