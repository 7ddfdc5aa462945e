// Quantisation, and the products of quantised tensors.
//
// The products' int32 results are exact, yet they run on the float32 kernels: a float holds every
// integer up to 2^24, so a sum is cut into parts that provably stay within that.
#include "converter/ops/quantized.h"

#include <cmath>

#include "converter/builder/quantized.h"
#include "converter/ops/window.h"

namespace nnplay::converter {
namespace {

constexpr double kLargestExactFloat = 1 << 24;
/// The largest distance between an 8-bit value and its zero point.
constexpr double kWidestByte = 255;

// ---- Scales and zero points ----

bool is_single(Value x) { return element_count(x.shape()) == 1; }

/// The scale or zero point of (De)QuantizeLinear, which is per tensor, per axis or per block, in
/// `type` and shaped to broadcast against input 0. Absent if the node does not give it.
Value spread(const Call& call, Value parameter, ElementType type) {
  if (!parameter) return {};
  parameter = cast(parameter, type);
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
  Shape repeated = parameter.shape();
  repeated.insert(repeated.begin() + axis + 1, min(x.extent(axis), block));
  const Value blocks = broadcast_to(unsqueeze(parameter, {axis + 1}), repeated);
  return broadcast_to(slice(merge_axes(blocks, axis, axis + 2), axis, 0, x.extent(axis)),
                      x.shape());
}

/// x less its optional zero point, in float32.
Value centred(Value x, Value zero_point) {
  if (!is_integer(x.element())) invalid("{} is not a quantised type", name_of(x.element()));
  const Value real = cast(x, ElementType::F32);
  return zero_point ? real - cast(zero_point, ElementType::F32) : real;
}

/// The coding that a (De)QuantizeLinear gives uint8, if it is one constant for the whole tensor.
std::optional<Coding> constant_coding(const Call& call) {
  const Value zero_point = call.nonempty_input(2);
  const std::optional<double> scale = uniform_value(call.input(1));
  const std::optional<double> zero = zero_point ? uniform_value(zero_point) : 0;
  if (!is_single(call.input(1)) || call.operand(1).declared != ElementType::F32 || !scale ||
      !zero || !std::isnormal(*scale) || *scale < 0) {
    return std::nullopt;
  }
  return Coding{static_cast<float>(*scale), static_cast<int>(*zero)};
}

// ---- Exact products of centred 8-bit values ----

/// A bound on the magnitude of every partial sum of a product with b [..., k, n].
double largest_sum(Value b) {
  if (!is_constant(b)) return static_cast<double>(b.extent(-2).max()) * kWidestByte * kWidestByte;
  const Tensor weights = tensor_of(b).value_or(Tensor{});
  const int64_t depth = b.extent(-2).value();
  const int64_t columns = b.extent(-1).value();
  double largest = 0;
  for (int64_t at = 0; at < weights.count();) {
    std::vector<double> sums(columns);
    for (int64_t row = 0; row < depth; ++row) {
      for (double& sum : sums) sum += std::abs(weights.at<float>(at++));
    }
    for (const double sum : sums) largest = std::max(largest, sum);
  }
  return largest * kWidestByte;
}

/// A product of patches and filters, since a Conv may run on an algorithm that rounds (Winograd's).
/// A depthwise one never does.
Value exact_conv(const Call& call, Value x, Value weights) {
  const Window window = read_window(call, x, weights);
  const int64_t groups = call.integer("group", 1);
  const Dim depth = element_count(part_of(weights.shape(), 1, weights.rank()));
  // This also checks the operands against each other.
  const Value direct = conv(x, weights, {}, window, groups);
  if (groups > 1 && weights.extent(1) == 1 &&
      static_cast<double>(depth.max()) * kWidestByte * kWidestByte <= kLargestExactFloat) {
    return cast(direct, ElementType::I32);
  }

  // Patches [groups, n, positions..., taps..., channels] and filters [groups, taps..., channels,
  // m].
  const Shape positions = joined({x.extent(0)}, part_of(direct.shape(), 2, x.rank()));
  const Dim outputs = floor_div(weights.extent(0), groups);
  Value patches =
      split_axis(unfold(x, window, scalar_like(x, 0.0)), 1, {groups, weights.extent(1)});
  patches = move_axis(move_axis(patches, 2, -1), 1, 0);
  Value filters = split_axis(weights, 0, {groups, outputs});
  filters = move_axis(move_axis(filters, 2, -1), 1, -1);
  const Shape batch = groups == 1 ? Shape{} : Shape{groups};
  const Value sums =
      exact_matmul(reshape(patches, joined(batch, {element_count(positions), depth})),
                   reshape(filters, joined(batch, {depth, outputs})));
  const Value grouped = reshape(sums, joined(joined({groups}, positions), {outputs}));
  return reshape(move_axis(move_axis(grouped, 0, 1), -1, 2), direct.shape());
}

// ---- The operators on them ----

/// Takes int32 sums, whose unit is `scale`, to the output scale and zero point in inputs 6 and 7.
Value requantized(const Call& call, Value sums, Value scale) {
  const Value steps = cast(sums, ElementType::F32) * (scale / reshape(call.input(6), {}));
  return saturated(steps, reshape(call.input(7), {}), call.input(7).element());
}

Results matmul_integer(const Call& call) {
  return {exact_matmul(centred_input(call, 0, 2, -2), centred_input(call, 1, 3, -1))};
}

Results qlinear_matmul(const Call& call) {
  const Value sums = exact_matmul(centred_input(call, 0, 2, -2), centred_input(call, 3, 5, -1));
  const auto scale = [&](int index, int64_t axis) {
    const Value value = call.input(index);
    return value.rank() > 1 ? value : along(value, sums, axis);
  };
  return {requantized(call, sums, scale(1, -2) * scale(4, -1))};
}

Results conv_integer(const Call& call) {
  return {exact_conv(call, centred_input(call, 0, 2, 1), centred_input(call, 1, 3, 0))};
}

Results qlinear_conv(const Call& call) {
  Value sums = exact_conv(call, centred_input(call, 0, 2, 1), centred_input(call, 3, 5, 0));
  if (const Value bias = call.nonempty_input(8)) sums = sums + along(bias, sums, 1);
  return {requantized(call, sums, reshape(call.input(1), {}) * along(call.input(4), sums, 1))};
}

constexpr std::string_view kIntegersOnly = "Integer types of 8 bits or more.";

constexpr Operator kOperators[] = {
    {"ConvInteger", conv_integer},
    {"DequantizeLinear", dequantize_linear, kIntegersOnly},
    {"DynamicQuantizeLinear", dynamic_quantize_linear},
    {"MatMulInteger", matmul_integer},
    {"QLinearConv", qlinear_conv},
    {"QLinearMatMul", qlinear_matmul, "int8 and uint8."},
    {"QuantizeLinear", quantize_linear, kIntegersOnly},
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

Value centred_input(const Call& call, int index, int zero_point_index, int64_t axis) {
  const Value x = call.input(index);
  const Value zero_point = call.nonempty_input(zero_point_index);
  if (size_of(x.element()) != 1 || (zero_point && zero_point.element() != x.element())) {
    invalid("input {} and its zero point must both be int8 or both uint8", index);
  }
  if (!zero_point) return centred(x, {});
  return centred(
      x, zero_point.rank() > 1 ? broadcast_to(zero_point, x.shape()) : along(zero_point, x, axis));
}

Value saturated(Value steps, Value zero_point, ElementType type) {
  if (!is_integer(type) || size_of(type) > 2) {
    refuse("quantising to {} is not supported; use an integer type of 8 or 16 bits", name_of(type));
  }
  const float count = std::ldexp(1.0F, 8 * static_cast<int>(size_of(type)));
  const float low = type == ElementType::I8 || type == ElementType::I16 ? -count / 2 : 0;
  Value y = apply(MapOp::Round, steps);
  if (zero_point) y = y + cast(zero_point, y.element());
  return cast(apply(MapOp::Clamp, y, low, low + count - 1), type);
}

Value exact_matmul(Value a, Value b) {
  if (b.rank() == 1) return squeeze(exact_matmul(a, unsqueeze(b, {1})), {-1});
  const Dim depth =
      require_equal(a.graph(), a.extent(-1), b.extent(-2), "inner extents of the matrix product");
  if (largest_sum(b) <= kLargestExactFloat) return cast(matmul(a, b), ElementType::I32);
  if (!depth.is_constant()) return matmul(cast(a, ElementType::I32), cast(b, ElementType::I32));
  const auto part = [&](const Dim& start, const Dim& count) {
    return exact_matmul(slice(a, -1, start, count), slice(b, -2, start, count));
  };
  const Dim half = floor_div(depth, 2);
  const Value first = part(0, half);
  return first + part(half, depth - half);
}

Results quantize_linear(const Call& call) {
  const Value zero_point = call.nonempty_input(2);
  const ElementType type =
      zero_point ? zero_point.element() : call.element_type("output_dtype", ElementType::U8);
  ElementType precision = call.element_type("precision", call.operand(1).declared);
  if (!is_float(precision)) precision = ElementType::F64;
  const std::optional<Coding> coding = constant_coding(call);
  if (coding && type == ElementType::U8 && precision == ElementType::F32) {
    return {quantize(cast(call.input(0), precision), *coding)};
  }
  // The precision decides which way a value near a half goes, so even float16's is kept to.
  const auto rounded = [&](Value x) { return converted(x, precision).value; };
  const Value x = rounded(call.input(0));
  const Value steps = rounded(x / spread(call, rounded(call.input(1)), x.element()));
  return {saturated(steps, spread(call, zero_point, x.element()), type)};
}

Results dequantize_linear(const Call& call) {
  const Value x = call.input(0);
  const ElementType type = call.element_type("output_dtype", call.operand(1).declared);
  const std::optional<Coding> coding = constant_coding(call);
  const Value scale = spread(call, call.input(1), ElementType::F32);
  const Value zero_point = spread(call, call.nonempty_input(2), ElementType::F32);
  Value y;
  if (x.element() == ElementType::I8 && x.rank() > 1 && call.integer("block_size", 0) == 0 &&
      is_constant(x) && is_constant(scale) && (!zero_point || is_constant(zero_point))) {
    y = coded_weights(x, scale, zero_point);
  } else if (x.element() == ElementType::U8 && coding) {
    y = dequantize(x, *coding);
  } else {
    y = centred(x, zero_point) * scale;
  }
  return {{cast(y, computed_type(type)), type}};
}

Results dynamic_quantize_linear(const Call& call) {
  const Value x = call.input(0);
  const Axes axes = axes_from(0, x.rank());
  const Value low = min(reduce(ReduceOp::Min, x, axes, false), 0.0);
  const Value high = max(reduce(ReduceOp::Max, x, axes, false), 0.0);
  const Value scale = select(equal(low, high), scalar_like(x, 1.0), (high - low) / kWidestByte);
  const Value zero_point = saturated(-low / scale, {}, ElementType::U8);
  return {saturated(x / scale, zero_point, ElementType::U8), scale, zero_point};
}

extern const Family kQuantizedOperators = {"Quantised operators", kOperators};

}  // namespace nnplay::converter
