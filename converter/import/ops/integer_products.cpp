// A product by constant weights is a layer at LayerPrecision::Int8. Any other is exact too, yet
// runs on the float32 kernels: a float holds every integer up to 2^24, so a sum is cut into parts
// that stay within that.
#include "converter/import/ops/integer_products.h"

#include <cmath>

#include "converter/import/ops/quantized.h"
#include "converter/import/ops/window.h"
#include "converter/ir/builder/quantized.h"

namespace nnplay::converter {
namespace {

constexpr double kLargestExactFloat = 1 << 24;
/// The largest distance between an 8-bit value and its zero point.
constexpr double kWidestByte = 255;

// ---- In integers ----

bool has_integer_step(const Factor& x, const Factor& weights) {
  const Value zeros = weights.zero_point;
  return !is_constant(x.values) && (!x.zero_point || is_single(x.zero_point)) &&
         is_constant(weights.values) && element_count(weights.values.shape()) != 0 &&
         (!zeros || (is_constant(zeros) && zeros.rank() <= 1));
}

Value zero_point_of(const Factor& factor) {
  return factor.zero_point ? factor.zero_point : scalar_like(factor.values, 0.0);
}

/// The int32 sums of `layer`, a Conv or a MatMul.
Value integer_layer(const Op& layer, const Factor& x, const Factor& weights, const Shape& shape) {
  const auto as_int8 = [](Value codes) {
    return codes.element() == ElementType::I8 ? codes : from_bytes(codes, ElementType::I8);
  };
  const Dim& channels = layer.as<Conv>() ? shape[1] : shape.back();
  const Value zeros =
      broadcast_to(cast(as_int8(zero_point_of(weights)), ElementType::I32), {channels});
  std::vector<Value> inputs(Int8Input::kCount);
  inputs[kX] = to_bytes(x.values);
  inputs[kWeights] = as_int8(weights.values);
  inputs[Int8Input::kXZero] = to_bytes(reshape(zero_point_of(x), {}));
  if (uniform_value(zeros) != 0.0) inputs[Int8Input::kWeightZeros] = zeros;
  return add_primitive(with_layer_op(layer, {.precision = LayerPrecision::Int8}), inputs,
                       {ElementType::I32, shape});
}

// ---- In floats ----

/// Less its zero point, which if it is a vector lies along `axis`.
Value centred(const Factor& factor, int64_t axis) {
  const auto [x, zero_point] = factor;
  const Value real = cast(x, ElementType::F32);
  if (!zero_point) return real;
  const Value zeros =
      zero_point.rank() > 1 ? broadcast_to(zero_point, x.shape()) : along(zero_point, x, axis);
  return real - cast(zeros, ElementType::F32);
}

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

/// A product of patches and filters, since a Conv may run on an algorithm that rounds (Winograd's).
/// A depthwise one never does.
Value exact_conv(Value x, Value weights, const Window& window, int64_t groups) {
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

}  // namespace

Factor read_factor(const Call& call, int index, int zero_point_index) {
  const Factor factor{call.input(index), call.nonempty_input(zero_point_index)};
  const ElementType type = factor.values.element();
  if ((type != ElementType::I8 && type != ElementType::U8) ||
      (factor.zero_point && factor.zero_point.element() != type)) {
    invalid("input {} and its zero point must both be int8 or both uint8", index);
  }
  return factor;
}

Value integer_matmul(const Factor& a, const Factor& b) {
  if (a.values.rank() == 0 || b.values.rank() != 2 || !has_integer_step(a, b)) {
    return exact_matmul(centred(a, -2), centred(b, -1));
  }
  if (a.values.rank() == 1) {
    return squeeze(integer_matmul({unsqueeze(a.values, {0}), a.zero_point}, b), {0});
  }
  Shape shape = a.values.shape();
  require_equal(a.values.graph(), shape.back(), b.values.extent(0),
                "inner extents of the matrix product");
  shape.back() = b.values.extent(1);
  return integer_layer(MatMul{}, a, b, shape);
}

Value integer_conv(const Call& call, const Factor& x, const Factor& weights) {
  const Window window = read_window(call, x.values, weights.values);
  const int64_t groups = call.integer("group", 1);
  if (has_integer_step(x, weights)) {
    // The float layer checks the operands against each other, and works out the shape.
    const Value image = cast(x.values, ElementType::F32);
    const Value filters = broadcast_to(scalar_like(image, 0.0), weights.values.shape());
    const Value real = conv(image, filters, {}, window, groups);
    if (real.made_by<Conv>()) return integer_layer(real.node->op(), x, weights, real.shape());
  }
  return exact_conv(centred(x, 1), centred(weights, 0), window, groups);
}

}  // namespace nnplay::converter
