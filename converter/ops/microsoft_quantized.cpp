// What ONNX Runtime's quantiser writes besides the default domain's operators.
#include "converter/ops/quantized.h"
#include "converter/ops/window.h"

namespace nnplay::converter {
namespace {

/// The real values of an input that its scale and zero point follow.
Value real_input(const Call& call, int index) {
  return centred_input(call, index, index + 2, -1) * reshape(call.input(index + 1), {});
}

/// `y` at the scale in input `index` and the zero point after it, in the type of input `like`.
Results quantised(const Call& call, Value y, int index, int like = 0) {
  const Value zero_point = call.nonempty_input(index + 1);
  return {saturated(y / reshape(call.input(index), {}),
                    zero_point ? reshape(zero_point, {}) : Value{},
                    (zero_point ? zero_point : call.input(like)).element())};
}

template <MapOp kOp>
Results qlinear_binary(const Call& call) {
  return quantised(call, apply(kOp, real_input(call, 0), real_input(call, 3)), 6);
}

template <MapOp kOp>
Results qlinear_activation(const Call& call) {
  return quantised(call, apply(kOp, real_input(call, 0), call.real("alpha", 0.01F)), 3);
}

Results qlinear_softmax(const Call& call) {
  const Value x = real_input(call, 0);
  const int axis = normalise_axis(call.integer("axis", -1), x.rank());
  const Value rows = call.integer("opset") < 13 ? merge_axes(x, axis, x.rank()) : x;
  return quantised(call, reshape(softmax(rows, axis), x.shape()), 3);
}

template <bool kGlobal>
Results qlinear_average_pool(const Call& call) {
  const int channel_axis = call.flag("channels_last") ? -1 : 1;
  const Value x = move_axis(real_input(call, 0), channel_axis, 1);
  const PoolOp op = call.flag("count_include_pad") ? PoolOp::AverageWithPadding : PoolOp::Average;
  const Value y = kGlobal ? reduce(ReduceOp::Mean, x, axes_from(2, x.rank()))
                          : pool(op, x, read_window(call, x));
  return quantised(call, move_axis(y, 1, channel_axis), 3);
}

Results qlinear_concat(const Call& call) {
  std::vector<Value> parts;
  for (int i = 2; i < call.input_count(); i += 3) parts.push_back(real_input(call, i));
  return quantised(call, concat(parts, call.integer("axis")), 0, 2);
}

/// Int32 sums as reals: times the two operands' scales, the second of which may be per column.
Value scaled(Value sums, Value a_scale, Value b_scale) {
  if (b_scale.rank() <= 1) b_scale = along(b_scale, sums, -1);
  return cast(sums, ElementType::F32) * (reshape(a_scale, {}) * b_scale);
}

Value with_bias(Value y, Value bias) { return bias ? y + bias : y; }

Results qgemm(const Call& call) {
  const auto matrix = [&](int index, std::string_view transposed) {
    const Value x = centred_input(call, index, index + 2, call.flag(transposed) ? 0 : 1);
    return call.flag(transposed) ? swap_axes(x, 0, 1) : x;
  };
  const Value sums = exact_matmul(matrix(0, "transA"), matrix(3, "transB"));
  const Value y = scaled(with_bias(sums, call.nonempty_input(6)),
                         call.input(1) * call.real("alpha", 1), call.input(4));
  return call.nonempty_input(7) ? quantised(call, y, 7) : Results{y};
}

Results matmul_integer_to_float(const Call& call) {
  const Value sums = exact_matmul(centred_input(call, 0, 4, -2), centred_input(call, 1, 5, -1));
  return {with_bias(scaled(sums, call.input(2), call.input(3)), call.nonempty_input(6))};
}

Results dynamic_quantize_matmul(const Call& call) {
  const Results a = dynamic_quantize_linear(call);
  const Value steps = cast(a[0].value, ElementType::F32) - cast(a[2].value, ElementType::F32);
  const Value sums = exact_matmul(steps, centred_input(call, 1, 3, -1));
  return {with_bias(scaled(sums, a[1].value, call.input(2)), call.nonempty_input(4))};
}

/// The first `count` numbers of `bits` bits in each of `rows` rows of bytes, lowest bits first.
Value unpacked(Value bytes, int64_t bits, int64_t rows, const Dim& count) {
  const Value columns = reshape(bytes, {rows, floor_div(element_count(bytes.shape()), rows), 1});
  std::vector<Value> parts;
  for (int64_t shift = 0; shift < 8; shift += bits) {
    const Value shifted = apply(MapOp::ShiftRight, columns, scalar_like(bytes, Dim(shift)));
    parts.push_back(apply(MapOp::And, shifted, scalar_like(bytes, Dim((1 << bits) - 1))));
  }
  return cast(slice(merge_axes(concat(parts, 2), 1, 3), 1, 0, count), ElementType::F32);
}

Results matmul_nbits(const Call& call) {
  const int64_t bits = call.integer("bits", 4);
  if ((bits != 2 && bits != 4 && bits != 8) || call.nonempty_input(4)) {
    refuse("only 2, 4 or 8 bits are supported, without g_idx; quantise the model so");
  }
  const int64_t n = call.integer("N");
  const int64_t block = call.integer("block_size");
  const Dim blocks = ceil_div(call.integer("K"), block);
  Value zero = call.nonempty_input(3);
  if (zero && is_integer(zero.element())) zero = unpacked(zero, bits, n, blocks);
  const Value steps =
      split_axis(unpacked(call.input(1), bits, n, blocks * block), 1, {blocks, block});
  const Value centred = zero ? steps - reshape(zero, {n, blocks, 1}) : steps - (1 << (bits - 1));
  const Value rows = merge_axes(centred * reshape(call.input(2), {n, blocks, 1}), 1, 3);
  const Value weights = swap_axes(slice(rows, 1, 0, call.integer("K")), 0, 1);
  return {with_bias(matmul(call.input(0), weights), call.nonempty_input(5))};
}

constexpr Operator kOperators[] = {
    {"DequantizeLinear", dequantize_linear},
    {"DynamicQuantizeMatMul", dynamic_quantize_matmul},
    {"MatMulIntegerToFloat", matmul_integer_to_float},
    {"MatMulNBits", matmul_nbits, "The weights become float32 at conversion. No `g_idx`."},
    {"QGemm", qgemm},
    {"QLinearAdd", qlinear_binary<MapOp::Add>},
    {"QLinearAveragePool", qlinear_average_pool<false>},
    {"QLinearConcat", qlinear_concat},
    {"QLinearGlobalAveragePool", qlinear_average_pool<true>},
    {"QLinearLeakyRelu", qlinear_activation<MapOp::LeakyRelu>},
    {"QLinearMul", qlinear_binary<MapOp::Mul>},
    {"QLinearSigmoid", qlinear_activation<MapOp::Sigmoid>},
    {"QLinearSoftmax", qlinear_softmax},
    {"QuantizeLinear", quantize_linear},
};

}  // namespace

extern const Family kMicrosoftQuantizedOperators = {"com.microsoft: quantised operators",
                                                    kOperators, "com.microsoft"};

}  // namespace nnplay::converter
