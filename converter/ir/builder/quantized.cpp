#include "converter/ir/builder/quantized.h"

#include <algorithm>
#include <cmath>

namespace nnplay::converter {
namespace {

std::optional<QuantParams> parameters_of(Value value, MapOp op) {
  const auto* function = value.made_by<Elementwise>();
  if (function == nullptr || function->op != op) return std::nullopt;
  return QuantParams{function->alpha, static_cast<int>(function->beta)};
}

/// The argument of a Cast between these types.
Value before_cast(Value value, ElementType from, ElementType to) {
  const bool matches = parameters_of(value, MapOp::Cast) && value.element() == to &&
                       value.node->input(0).element() == from;
  return matches ? value.node->input(0) : Value{};
}

/// `cast` would move it above a Broadcast, away from the function that it belongs to.
Value cast_here(Value x, ElementType type) {
  return add_primitive(Elementwise{MapOp::Cast}, {x}, {type, x.shape()});
}

Value flip_sign(Value bytes) {
  return apply(MapOp::Xor, bytes, scalar_like(bytes, Dim(kSignedZero)));
}

Value decoded(Value codes, Value scales, Value zeros, const CodedWeights& blocks) {
  const auto per_element = [&](Value parameter) {
    if (blocks.block == 1 || parameter.extent(blocks.axis) == 1) return parameter;
    return repeat_blocks(parameter, blocks.axis, blocks.block, codes.extent(blocks.axis));
  };
  Value steps = cast(codes, ElementType::F32);
  if (zeros) steps = steps - per_element(zeros);
  return steps * per_element(scales);
}

Value with_rank(Value x, int rank) {
  return x ? reshape(x, joined(Shape(rank - x.rank(), 1), x.shape())) : x;
}

/// A parameter of CodedWeights as a vector along `axis`, if it varies along no other.
Value along_channels(Value parameter, int axis, const Dim& channels) {
  if (element_count(parameter.shape()) != parameter.extent(axis)) return {};
  return broadcast_to(reshape(parameter, {parameter.extent(axis)}), {channels});
}

}  // namespace

Value quantize(Value x, const QuantParams& params) {
  return cast(apply(MapOp::Quantize, x, params.scale, static_cast<float>(params.zero)),
              ElementType::U8);
}

Value dequantize(Value bytes, const QuantParams& params) {
  return apply(MapOp::Dequantize, cast_here(bytes, ElementType::F32), params.scale,
               static_cast<float>(params.zero));
}

int byte_of(float number, const QuantParams& params) {
  const float steps = std::isnan(number) ? 0 : std::rint(number / params.scale);
  return static_cast<int>(std::clamp<float>(steps + static_cast<float>(params.zero), 0, UINT8_MAX));
}

float number_of(int byte, const QuantParams& params) {
  return static_cast<float>(byte - params.zero) * params.scale;
}

std::optional<Coded> as_quantized(Value bytes) {
  const Value steps = before_cast(bytes, ElementType::F32, ElementType::U8);
  const std::optional<QuantParams> params = parameters_of(steps, MapOp::Quantize);
  return params ? std::optional(Coded{steps.node->input(0), *params}) : std::nullopt;
}

std::optional<Coded> as_dequantized(Value x) {
  const std::optional<QuantParams> params = parameters_of(x, MapOp::Dequantize);
  const Value bytes =
      params ? before_cast(x.node->input(0), ElementType::U8, ElementType::F32) : Value{};
  return bytes ? std::optional(Coded{bytes, *params}) : std::nullopt;
}

Value to_bytes(Value x) {
  if (x.element() == ElementType::U8) return x;
  const Value bytes = as_signed_bytes(x);
  return bytes ? bytes : flip_sign(cast_here(x, ElementType::U8));
}

Value from_bytes(Value bytes, ElementType type) {
  return type == ElementType::U8 ? bytes : cast(flip_sign(bytes), type);
}

Value as_signed_bytes(Value x) {
  const Value flipped = before_cast(x, ElementType::U8, ElementType::I8);
  const bool matches = parameters_of(flipped, MapOp::Xor) && flipped.node->input(1).rank() == 0 &&
                       uniform_value(flipped.node->input(1)) == kSignedZero;
  return matches ? flipped.node->input(0) : Value{};
}

Value max_pool_bytes(Value bytes, const Window& window) {
  const auto reaches_input = [](const WindowAxis& axis) {
    const int64_t most = axis.dilation == 1 ? axis.taps - 1 : 0;
    return at_most(axis.pad_before, most) && at_most(axis.pad_after, most);
  };
  // This also checks the window against the image.
  const Value real = pool(PoolOp::Max, cast(bytes, ElementType::F32), window);
  if (!real.made_by<Pool>() || !std::ranges::all_of(window, reaches_input)) return {};
  return add_primitive(IntegerPool{{PoolOp::Max, window}}, {bytes},
                       {ElementType::U8, real.shape()});
}

Value repeat_blocks(Value parameter, int axis, int64_t block, const Dim& extent) {
  Shape repeated = parameter.shape();
  repeated.insert(repeated.begin() + axis + 1, min(extent, block));
  const Value blocks = broadcast_to(unsqueeze(parameter, {axis + 1}), repeated);
  return slice(merge_axes(blocks, axis, axis + 2), axis, 0, extent);
}

Value coded_weights(Value codes, Value scales, Value zeros, const CodedWeights& blocks) {
  scales = with_rank(scales, codes.rank());
  zeros = with_rank(zeros, codes.rank());
  if (!is_constant(codes) || !is_constant(scales) || (zeros && !is_constant(zeros))) {
    return decoded(codes, scales, zeros, blocks);
  }
  return codes.graph()
      .add_node(blocks, {codes, scales, zeros}, {{ElementType::F32, codes.shape()}})
      .output();
}

Value decoded(const Node& coded_weights) {
  return decoded(coded_weights.input(CodedWeights::kCodes),
                 coded_weights.input(CodedWeights::kScales),
                 coded_weights.input(CodedWeights::kZeros), *coded_weights.as<CodedWeights>());
}

std::optional<ChannelCodes> as_channel_codes(Value weights, int channel_axis) {
  if (const auto* view = weights.made_by<Transpose>()) {
    const std::vector<int>& order = view->permutation;
    auto channels = as_channel_codes(weights.node->input(0), order[channel_axis]);
    if (channels) channels->codes = transpose(channels->codes, Axes(order.begin(), order.end()));
    return channels;
  }
  const auto* coded = weights.made_by<CodedWeights>();
  if (coded == nullptr || (coded->block > 1 && coded->axis == channel_axis)) return std::nullopt;
  const Node& node = *weights.node;
  const Dim& count = weights.extent(channel_axis);
  ChannelCodes channels{node.input(CodedWeights::kCodes),
                        along_channels(node.input(CodedWeights::kScales), channel_axis, count)};
  if (!channels.scales) return std::nullopt;
  if (!node.input(CodedWeights::kZeros)) return channels;

  const Value zeros = along_channels(node.input(CodedWeights::kZeros), channel_axis, count);
  if (!zeros) return std::nullopt;
  const std::vector<double> values = tensor_of(zeros)->reals();
  const auto is_code = [](double x) {
    return x == std::round(x) && x >= INT8_MIN && x <= INT8_MAX;
  };
  if (!std::ranges::all_of(values, is_code)) return std::nullopt;
  if (std::ranges::any_of(values, [](double x) { return x != 0; })) {
    channels.zeros = cast(zeros, ElementType::I32);
  }
  return channels;
}

}  // namespace nnplay::converter
