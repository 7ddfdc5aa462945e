#include "converter/builder/quantized.h"

#include <algorithm>
#include <cmath>

namespace nnplay::converter {
namespace {

std::optional<Coding> coding_in(Value value, MapOp op) {
  const auto* function = value.made_by<Elementwise>();
  if (function == nullptr || function->op != op) return std::nullopt;
  return Coding{function->alpha, static_cast<int>(function->beta)};
}

/// The argument of a Cast between these types.
Value before_cast(Value value, ElementType from, ElementType to) {
  const bool matches = coding_in(value, MapOp::Cast) && value.element() == to &&
                       value.node->input(0).element() == from;
  return matches ? value.node->input(0) : Value{};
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

Value quantize(Value x, const Coding& coding) {
  return cast(apply(MapOp::Quantize, x, coding.scale, static_cast<float>(coding.zero)),
              ElementType::U8);
}

Value dequantize(Value bytes, const Coding& coding) {
  return apply(MapOp::Dequantize, cast(bytes, ElementType::F32), coding.scale,
               static_cast<float>(coding.zero));
}

std::optional<Coded> as_quantized(Value bytes) {
  const Value steps = before_cast(bytes, ElementType::F32, ElementType::U8);
  const std::optional<Coding> coding = coding_in(steps, MapOp::Quantize);
  return coding ? std::optional(Coded{steps.node->input(0), *coding}) : std::nullopt;
}

std::optional<Coded> as_dequantized(Value x) {
  const std::optional<Coding> coding = coding_in(x, MapOp::Dequantize);
  const Value bytes =
      coding ? before_cast(x.node->input(0), ElementType::U8, ElementType::F32) : Value{};
  return bytes ? std::optional(Coded{bytes, *coding}) : std::nullopt;
}

Value coded_weights(Value codes, Value scales, Value zeros, const CodedWeights& blocks) {
  scales = with_rank(scales, codes.rank());
  zeros = with_rank(zeros, codes.rank());
  return codes.graph()
      .add_node(blocks, {codes, scales, zeros}, {{ElementType::F32, codes.shape()}})
      .output();
}

Value decoded(const Node& coded_weights) {
  const auto& [axis, block] = *coded_weights.as<CodedWeights>();
  const Value codes = coded_weights.input(CodedWeights::kCodes);
  const auto spread = [&](Value parameter) {
    if (block == 1 || parameter.extent(axis) == 1) return parameter;
    const Value positions = iota(codes.graph(), codes.extent(axis));
    return take(parameter, positions / Dim(block), axis);
  };
  Value steps = cast(codes, ElementType::F32);
  if (const Value zeros = coded_weights.input(CodedWeights::kZeros)) steps = steps - spread(zeros);
  return steps * spread(coded_weights.input(CodedWeights::kScales));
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
