// The fused layers that ONNX Runtime's optimisers write. They are taken apart here, and nnplay's
// own passes fuse them again.
#include <limits>

#include "converter/import/expansion/registry.h"
#include "converter/import/ops/normalization.h"
#include "converter/import/ops/quantized.h"

namespace nnplay::converter {
namespace {

Value plus_optional(Value x, Value addend) { return addend ? x + addend : x; }

// ---- Products ----

/// Applies the function that the attribute `activation` names, with its parameters in order.
Value activated(const Call& call, Value x, const std::vector<double>& parameters) {
  const std::string name = call.text("activation", "");
  const auto parameter = [&](size_t index) {
    if (index >= parameters.size()) invalid("the activation {} lacks a parameter", name);
    return static_cast<float>(parameters[index]);
  };
  if (name.empty()) return x;
  if (name == "Relu") return apply(MapOp::Clamp, x, 0, std::numeric_limits<float>::infinity());
  if (name == "Clip") return apply(MapOp::Clamp, x, parameter(0), parameter(1));
  if (name == "LeakyRelu") return apply(MapOp::LeakyRelu, x, parameter(0));
  if (name == "Elu") return apply(MapOp::Elu, x, parameter(0));
  if (name == "Selu") return apply(MapOp::Elu, x, parameter(0)) * parameter(1);
  if (name == "Sigmoid") return apply(MapOp::Sigmoid, x);
  if (name == "HardSigmoid") return apply(MapOp::HardSigmoid, x, parameter(0), parameter(1));
  if (name == "HardSwish") return apply(MapOp::HardSwish, x, 1.0F / 6, 0.5F);
  if (name == "Tanh") return apply(MapOp::Tanh, x);
  if (name == "ScaledTanh") return apply(MapOp::Tanh, x * parameter(1)) * parameter(0);
  if (name == "Softplus") return apply(MapOp::Softplus, x);
  if (name == "ParametricSoftplus") return apply(MapOp::Softplus, x * parameter(1)) * parameter(0);
  if (name == "Softsign") return x / (apply(MapOp::Abs, x) + 1.0);
  if (name == "ThresholdedRelu") return select(less(parameter(0), x), x, scalar_like(x, 0.0));
  refuse("the activation \"{}\" is unknown; convert the model as it was before it was optimised",
         name);
}

Results fused_conv(const Call& call) {
  const Value sum = plus_optional(expand_as("Conv", call)[0].value, call.nonempty_input(3));
  return {activated(call, sum, call.reals("activation_params"))};
}

Results microsoft_causal_conv(const Call& call) {
  call.require_default("ndim", 1);
  call.require_default("state_channels_last", -1);
  for (const char* name : {"channels_last", "input_channel_offset", "input_channels",
                           "state_length", "state_update_capacity", "state_window"}) {
    call.require_default(name, 0);
  }
  return expand_as("CausalConvWithState", call);
}

Results fused_gemm(const Call& call) {
  if (call.text("activation", "") == "Selu") {
    return {activated(call, expand_as("Gemm", call)[0].value,
                      {call.real("activation_alpha"), call.real("activation_gamma")})};
  }
  std::vector<double> parameters;
  for (const char* name : {"activation_alpha", "activation_beta"}) {
    if (call.has(name)) parameters.push_back(call.real(name));
  }
  return {activated(call, expand_as("Gemm", call)[0].value, parameters)};
}

Results fused_matmul(const Call& call) {
  const auto operand = [&](int index, std::string_view batch_flag, std::string_view flag) {
    Value x = call.input(index);
    if (x.rank() < 2) {
      call.ignore({batch_flag, flag});  // a vector is its own transpose
      return x;
    }
    if (call.flag(batch_flag)) x = move_axis(x, 0, -2);
    return call.flag(flag) ? swap_axes(x, -2, -1) : x;
  };
  const Value y = matmul(operand(0, "transBatchA", "transA"), operand(1, "transBatchB", "transB"));
  const float alpha = call.real("alpha", 1);
  return {alpha == 1 ? y : y * alpha};
}

// ---- Activations ----

/// With an optional bias.
template <MapOp kOp>
Results microsoft_gelu(const Call& call) {
  return {apply(kOp, plus_optional(call.input(0), call.nonempty_input(1)))};
}

Results quick_gelu(const Call& call) {
  return {apply(MapOp::Silu, call.input(0), call.real("alpha", 1.702F))};
}

// ---- Layer norms ----

LayerNorm last_axis_norm(const Call& call, bool rms) {
  return {.epsilon = call.real("epsilon", 1e-12F), .rms = rms};
}

/// Inputs: x, skip, scale, the norm's bias (unless it is the root-mean-square kind), the sum's
/// bias.
template <bool kRms>
Results skip_layer_normalization(const Call& call) {
  const LayerNorm layer = last_axis_norm(call, kRms);
  // The bias first, since x is mostly a product that can take it in.
  const Value sum = plus_optional(call.input(0), call.nonempty_input(kRms ? 3 : 4)) + call.input(1);
  const Value y = layer_norm(layer, sum, call.input(2), kRms ? Value{} : call.nonempty_input(3));
  if (!call.wants(1) && !call.wants(2)) return {y, {}, {}, sum};
  const auto [mean, inverse_deviation] = statistics(layer, sum);
  return {y, converted(mean, ElementType::F32), converted(inverse_deviation, ElementType::F32),
          sum};
}

/// The quantised kind has no position ids. In their place come a scale for each of the five
/// parameters, and then a zero point for each.
template <bool kQuantized>
Results embed_layer_normalization(const Call& call) {
  enum { kIds, kSegmentIds, kWords, kPositions, kSegments, kScale, kBias, kMask, kPositionIds };
  constexpr int kParameters = kMask - kWords;
  const auto real = [&](int index, Value values) {
    if (!kQuantized) return values;
    const int scale = index - kWords + kPositionIds;
    return dequantized(values, call.input(scale), call.input(scale + kParameters));
  };
  const auto rows = [&](int index, Value at) {
    return real(index, take(call.input(index), at, 0));
  };
  call.ignore({"mask_index_type"});  // only for the inference of shapes
  const Value ids = call.input(kIds);
  if (ids.rank() != 2)
    invalid("the ids must be [batch, length], but are {}", to_string(ids.shape()));
  const Value positions = !kQuantized && call.optional_input(kPositionIds)
                              ? call.input(kPositionIds)
                              : iota(call.graph(), ids.extent(1));
  Value sum = rows(kWords, ids) + rows(kPositions, positions);
  if (const Value segments = call.optional_input(kSegmentIds)) {
    sum = sum + rows(kSegments, segments);
  }
  const Value mask = call.optional_input(kMask);
  const Value lengths =
      mask ? reduce(ReduceOp::Sum, cast(equal(mask, 1.0), ElementType::I32), {1}, false)
           : broadcast_to(cast(scalar_like(ids, 0.0), ElementType::I32), {ids.extent(0)});
  return {layer_norm(last_axis_norm(call, false), sum, real(kScale, call.input(kScale)),
                     real(kBias, call.input(kBias))),
          lengths, sum};
}

constexpr Operator kMicrosoftLayerRows[] = {
    {"BiasGelu", microsoft_gelu<MapOp::Gelu>},
    {"CausalConvWithState", microsoft_causal_conv, "One spatial axis, with the channels first."},
    {"EmbedLayerNormalization", embed_layer_normalization<false>},
    {"FastGelu", microsoft_gelu<MapOp::GeluTanh>},
    {"FusedConv", fused_conv},
    {"FusedGemm", fused_gemm},
    {"FusedMatMul", fused_matmul},
    {"Gelu", microsoft_gelu<MapOp::Gelu>},
    {"QEmbedLayerNormalization", embed_layer_normalization<true>},
    {"QuickGelu", quick_gelu},
    {"SkipLayerNormalization", skip_layer_normalization<false>},
    {"SkipSimplifiedLayerNormalization", skip_layer_normalization<true>},
    {"TransposeMatMul", fused_matmul},
};

}  // namespace

extern const Family kMicrosoftLayerOperators = {"com.microsoft: fused layers", kMicrosoftLayerRows,
                                                "com.microsoft"};

}  // namespace nnplay::converter
