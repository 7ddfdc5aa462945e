// A layer that reads bytes computes in integers.
//
//   layer(dequantize(x), coded weights, bias, residual)   ->   int8 layer(x, ...) in float32
//   average(dequantize(x))                                ->   IntegerPool(x) in float32
//
// The weights must have one scale for each output channel, and the bias must be a constant. It
// joins the sums where it is a whole number of their units, as quantisers make it.
// hoist_quantize then lets them write bytes.
#include "converter/ir/builder/quantized.h"
#include "converter/passes/rewriting/rewrite.h"

namespace nnplay::converter {
namespace {

/// What the terms of each output channel can add up to, in magnitude.
std::vector<double> largest_sums(const ChannelCodes& weights, int channel_axis) {
  Value sizes = cast(move_axis(weights.codes, channel_axis, -1), ElementType::F32);
  if (weights.zeros) sizes = sizes - cast(weights.zeros, ElementType::F32);
  sizes = merge_axes(apply(MapOp::Abs, sizes), 0, sizes.rank() - 1);
  // A little more, for the rounding of a long sum.
  return tensor_of(reduce(ReduceOp::Sum, sizes, {0}) * (UINT8_MAX + 1.0))->reals();
}

/// The bias in units of `scales`, if it is that but for the rounding of floats, and the sums leave
/// room for it. Quantisers give a dead channel's bias nearly all 32 bits.
Value as_offsets(Value bias, Value scales, const std::vector<double>& largest_sums) {
  std::vector<int64_t> offsets;
  for (const double units : tensor_of(bias / scales)->reals()) {
    const double error = std::abs(units - std::round(units));
    const double room = INT32_MAX - largest_sums[offsets.size()];
    if (!(std::abs(units) <= room && error <= 1e-6 * std::abs(units))) return {};
    offsets.push_back(std::llround(units));
  }
  return constant(bias.graph(), Tensor::of_integers(offsets, ElementType::I32));
}

Value integer_layer(const Node& node) {
  const auto* conv = node.as<Conv>();
  if (!is_layer_at(node, LayerPrecision::Full) || (!conv && node.input(kWeights).rank() != 2))
    return {};
  const std::optional<Coded> x = as_dequantized(node.input(kX));
  const Value bias = node.input(kBias);
  if (!x || is_constant(x->value) || (bias && !is_constant(bias)) ||
      element_count(node.input(kWeights).shape()) == 0) {
    return {};
  }
  const int channel_axis = conv ? 0 : 1;
  const std::optional<ChannelCodes> weights = as_channel_codes(node.input(kWeights), channel_axis);
  if (!weights) return {};
  const std::vector<double> sums = largest_sums(*weights, channel_axis);
  if (std::ranges::max(sums) > INT32_MAX) return {};

  LayerOp layer{as_layer(node)->activation, LayerPrecision::Int8};
  std::vector<Value> inputs(Int8Input::kCount);
  inputs[kX] = x->value;
  inputs[kWeights] = weights->codes;
  inputs[Int8Input::kWeightZeros] = weights->zeros;
  inputs[Int8Input::kXZero] = scalar_like(x->value, Dim(x->params.zero));
  const Value scales = inputs[Int8Input::kScales] = weights->scales * x->params.scale;
  if (!is_finite(scales)) return {};
  if (bias) inputs[Int8Input::kOffsets] = as_offsets(bias, scales, sums);
  if (!inputs[Int8Input::kOffsets]) inputs[kBias] = bias;
  inputs[kResidual] = node.input(kResidual);
  if (const std::optional<Coded> residual = as_dequantized(inputs[kResidual])) {
    inputs[kResidual] = residual->value;
    layer.residual = residual->params;
  }
  return add_primitive(with_layer_op(node.op(), layer), inputs, node.output().type());
}

/// The pooling that `node` is, if it is one that adds up its windows. A mean is one if it is over
/// all of an image's pixels.
std::optional<Pool> as_summing_pool(const Node& node) {
  if (const auto* pool = node.as<Pool>()) {
    return pool->op == PoolOp::Max ? std::nullopt : std::optional(*pool);
  }
  const auto* mean = node.as<Reduce>();
  if (mean == nullptr || mean->op != ReduceOp::Mean) return std::nullopt;
  const Value x = node.input(0);
  const bool is_image =
      x.rank() == 4 || ((x.rank() == 3 || x.rank() == 5) && lies_channels_last(x));
  if (!is_image || mean->axes.front() < 2) return std::nullopt;
  Pool pool{PoolOp::Average};
  for (int axis = 2; axis < x.rank(); ++axis) {
    const Dim& extent = x.extent(axis);
    if (node.output().extent(axis) != 1 || !extent.is_constant() || extent == 0)
      return std::nullopt;
    pool.window.push_back({.taps = extent.value()});
  }
  return pool;
}

Value integer_pool(const Node& node) {
  const std::optional<Pool> pool = as_summing_pool(node);
  const std::optional<Coded> x = pool ? as_dequantized(node.input(0)) : std::nullopt;
  if (!pool || !x || !is_native(node)) return {};
  double taps = 1;
  for (const WindowAxis& axis : pool->window) taps *= static_cast<double>(axis.taps);
  if (taps * UINT8_MAX > INT32_MAX) return {};
  return add_primitive(IntegerPool{*pool, x->params}, {x->value}, node.output().type());
}

}  // namespace

int64_t make_integer_layers(Graph& graph) {
  return rewrite(graph, [](Node& node) {
    const Value layer = integer_layer(node);
    return layer ? layer : integer_pool(node);
  });
}

}  // namespace nnplay::converter
