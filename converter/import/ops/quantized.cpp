// Quantisation. Where a tensor of 8 bits has one constant scale, it is built with the functions of
// builder/quantized.h, by whose nodes the passes find the layers that can compute in integers.
#include "converter/import/ops/quantized.h"

#include <algorithm>
#include <cmath>

#include "converter/import/ops/integer_products.h"
#include "converter/ir/builder/quantized.h"

namespace nnplay::converter {
namespace {

using enum ElementType;

bool is_8_bit(ElementType type) { return type == U8 || type == I8; }

/// The scale or zero point of (De)QuantizeLinear, shaped to broadcast against input 0, but for its
/// blocks. Absent if the node does not give it.
Value aligned(const Call& call, Value parameter) {
  if (!parameter) return {};
  const Value x = call.input(0);
  const int64_t block = call.integer("block_size", 0);
  if (block == 0 || is_single(parameter)) return along(parameter, x, call.integer("axis", 1));
  if (block < 0 || parameter.rank() != x.rank()) {
    invalid("the scales {} do not fit blocks of {} in {}", to_string(parameter.shape()), block,
            to_string(x.shape()));
  }
  const int axis = normalise_axis(call.integer("axis", 1), x.rank());
  require_equal(call.graph(), parameter.extent(axis), ceil_div(x.extent(axis), block),
                "numbers of scales and of blocks");
  Shape shape = x.shape();
  shape[axis] = parameter.extent(axis);
  return broadcast_to(parameter, shape);
}

CodedWeights blocks_of(const Call& call) {
  const int64_t block = call.integer("block_size", 0);
  if (block <= 1 || is_single(call.input(1))) return {};
  return {normalise_axis(call.integer("axis", 1), call.input(0).rank()), block};
}

/// As `aligned`, with a value for each element of a block.
Value per_element(const Call& call, Value parameter) {
  parameter = aligned(call, parameter);
  const auto [axis, block, takes_bytes] = blocks_of(call);
  if (!parameter || parameter.rank() == 0 || block == 1) return parameter;
  return repeat_blocks(parameter, axis, block, call.input(0).extent(axis));
}

/// The quantisation parameters of an 8-bit tensor's bytes, if they are the same constants for all.
std::optional<QuantParams> constant_quant_params(Value scale, Value zero_point, ElementType type) {
  const std::optional<double> step = uniform_value(scale);
  const std::optional<double> zero = zero_point ? uniform_value(zero_point) : 0;
  if (!is_8_bit(type) || (zero_point && zero_point.element() != type) || scale.element() != F32 ||
      !step || !zero) {
    return std::nullopt;
  }
  const QuantParams params{static_cast<float>(*step),
                           static_cast<int>(*zero) + (type == I8 ? kSignedZero : 0)};
  const bool is_usable =
      params.scale > 0 && std::isnormal(params.scale) && std::isfinite(params.scale * UINT8_MAX);
  return is_usable ? std::optional(params) : std::nullopt;
}

/// Rounds `steps`, moves it by the optional zero point, and saturates it to `type`.
Value saturated(Value steps, Value zero_point, ElementType type) {
  if (!is_integer(type) || size_of(type) > 2) {
    refuse("quantising to {} is not supported; use an integer type of 8 or 16 bits", name_of(type));
  }
  const float count = std::ldexp(1.0F, 8 * static_cast<int>(size_of(type)));
  const float low = type == I8 || type == I16 ? -count / 2 : 0;
  Value y = apply(MapOp::Round, steps);
  if (zero_point) y = y + cast(zero_point, y.element());
  // A map clamps and stores these in one pass.
  if (type == U8 && y.element() == F32) return quantize(y, {});
  return cast(apply(MapOp::Clamp, y, low, low + count - 1), type);
}

/// What takes unsigned codes to the middle of the smallest signed type that holds them.
int middle_of(Value codes) {
  constexpr int kNibbles = 16;
  const std::optional<Tensor> tensor = tensor_of(codes);
  const auto is_nibble = [](std::byte code) { return std::to_integer<int>(code) < kNibbles; };
  return tensor && std::ranges::all_of(tensor->bytes(), is_nibble) ? kNibbles / 2 : kSignedZero;
}

// ---- The products ----

/// Takes int32 sums, whose unit is `scale`, to the output scale and zero point in inputs 6 and 7.
Value requantized(const Call& call, Value sums, Value scale) {
  const Value steps = cast(sums, F32) * (scale / reshape(call.input(6), {}));
  return quantized(steps, scalar_like(steps, 1.0), reshape(call.input(7), {}),
                   call.input(7).element());
}

Results matmul_integer(const Call& call) {
  return {integer_matmul(read_factor(call, 0, 2), read_factor(call, 1, 3))};
}

Results qlinear_matmul(const Call& call) {
  const Value sums = integer_matmul(read_factor(call, 0, 2), read_factor(call, 3, 5));
  const auto scale = [&](int index, int64_t axis) {
    const Value value = call.input(index);
    return value.rank() > 1 ? value : along(value, sums, axis);
  };
  return {requantized(call, sums, scale(1, -2) * scale(4, -1))};
}

Results conv_integer(const Call& call) {
  return {integer_conv(call, read_factor(call, 0, 2), read_factor(call, 1, 3))};
}

Results qlinear_conv(const Call& call) {
  Value sums = integer_conv(call, read_factor(call, 0, 2), read_factor(call, 3, 5));
  if (const Value bias = call.nonempty_input(8)) sums = sums + along(bias, sums, 1);
  return {requantized(call, sums, reshape(call.input(1), {}) * along(call.input(4), sums, 1))};
}

constexpr Operator kQuantizedRows[] = {
    {"ConvInteger", conv_integer},
    {"DequantizeLinear", dequantize_linear,
     "Integer types of 8 bits or more, and initializers of 4."},
    {"DynamicQuantizeLinear", dynamic_quantize_linear},
    {"MatMulInteger", matmul_integer},
    {"QLinearConv", qlinear_conv},
    {"QLinearMatMul", qlinear_matmul, "int8 and uint8."},
    {"QuantizeLinear", quantize_linear, "Integer types of 8 bits or more."},
};

}  // namespace

Value along(Value parameter, Value x, int64_t axis) {
  if (is_single(parameter)) return reshape(parameter, {});
  if (parameter.rank() != 1) {
    invalid("a scale or zero point must be a scalar or a vector, but is {}",
            to_string(parameter.shape()));
  }
  const int trailing = x.rank() - 1 - normalise_axis(axis, x.rank());
  return reshape(broadcast_to(parameter, {x.extent(axis)}),
                 joined({x.extent(axis)}, Shape(trailing, 1)));
}

Value quantized(Value x, Value scale, Value zero_point, ElementType type) {
  const std::optional<QuantParams> params = constant_quant_params(scale, zero_point, type);
  if (params && x.element() == F32) return from_bytes(quantize(x, *params), type);
  return saturated(x / scale, zero_point, type);
}

Value dequantized(Value x, Value scale, Value zero_point) {
  if (!is_integer(x.element())) invalid("{} is not a quantised type", name_of(x.element()));
  if (const std::optional<QuantParams> params =
          constant_quant_params(scale, zero_point, x.element())) {
    return dequantize(to_bytes(x), *params);
  }
  const Value steps = cast(x, F32);
  return (zero_point ? steps - cast(zero_point, F32) : steps) * scale;
}

Value dequantized_weights(Value codes, Value scales, Value zero_points,
                          const CodedWeights& blocks) {
  if (!is_8_bit(codes.element()) || scales.element() != F32) {
    invalid("{} with scales of {} are not quantised weights", name_of(codes.element()),
            name_of(scales.element()));
  }
  // This checks that there is one of each for each block, or for all.
  Shape shape = codes.shape();
  shape[blocks.axis] = ceil_div(shape[blocks.axis], blocks.block);
  broadcast_to(scales, shape);
  if (zero_points) broadcast_to(zero_points, shape);

  Value zeros = zero_points ? cast(zero_points, F32) : scalar_like(scales, 0.0);
  if (codes.element() == U8) {
    const Dim middle = middle_of(codes);
    codes = cast(codes - middle, I8);
    zeros = zeros - middle;
  }
  return coded_weights(codes, scales, uniform_value(zeros) == 0.0 ? Value{} : zeros, blocks);
}

Results quantize_linear(const Call& call) {
  call.ignore({"saturate"});  // of floats of 8 bits, which are refused
  const Value zero_point = per_element(call, call.nonempty_input(2));
  const ElementType type =
      call.element_type("output_dtype", zero_point ? zero_point.element() : U8);
  if (zero_point && zero_point.element() != type) {
    invalid("output_dtype is {}, but the zero point is {}", name_of(type),
            name_of(zero_point.element()));
  }
  ElementType precision = call.element_type("precision", call.operand(1).declared);
  if (!is_float(precision)) precision = F64;
  // The precision decides which way a value near a half goes, so even float16's is kept to.
  const auto rounded = [&](Value x) { return converted(x, precision).value; };
  const Value x = rounded(call.input(0));
  const Value scale = per_element(call, rounded(call.input(1)));
  if (precision == F32) return {quantized(x, scale, zero_point, type)};
  return {saturated(rounded(x / scale), zero_point, type)};
}

Results dequantize_linear(const Call& call) {
  const Value x = call.input(0);
  const Value scale = cast(call.input(1), F32);
  const Value zero_point = call.nonempty_input(2);
  const ElementType type = call.element_type("output_dtype", call.operand(1).declared);
  const bool are_weights = is_8_bit(x.element()) && x.rank() > 1 && is_constant(x);
  const Value y =
      are_weights
          ? dequantized_weights(x, aligned(call, scale), aligned(call, zero_point), blocks_of(call))
          : dequantized(x, per_element(call, scale), per_element(call, zero_point));
  return {{cast(y, computed_type(type)), type}};
}

Results dynamic_quantize_linear(const Call& call) {
  const Value x = call.input(0);
  const Axes axes = axes_from(0, x.rank());
  const Value lowest = reduce(ReduceOp::Min, x, axes, false);
  const Value low = min(lowest, 0.0);
  const Value range = max(reduce(ReduceOp::Max, x, axes, false), 0.0) - low;
  const Value scale = select(equal(range, 0.0), scalar_like(x, 1.0), range / double{UINT8_MAX});
  // Saturation does here what the minimum does for `low`, which can then stay inside one step.
  const Value zero_point = quantized(-lowest / scale, scalar_like(x, 1.0), {}, U8);
  return {saturated(x / scale, zero_point, U8), scale, zero_point};
}

extern const Family kQuantizedOperators = {"Quantised operators", kQuantizedRows};

}  // namespace nnplay::converter
