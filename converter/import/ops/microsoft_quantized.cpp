// What ONNX Runtime's quantiser writes besides the default domain's operators.
#include "converter/import/expansion/registry.h"
#include "converter/import/onnx/model.h"
#include "converter/import/ops/integer_products.h"
#include "converter/import/ops/packing.h"
#include "converter/import/ops/quantized.h"
#include "converter/import/ops/window.h"

namespace nnplay::converter {
namespace {

/// The real values of an input that its scale and zero point follow.
Value real_input(const Call& call, int index) {
  const auto [x, zero_point] = read_factor(call, index, index + 2);
  return dequantized(x, reshape(call.input(index + 1), {}),
                     zero_point ? along(zero_point, x, -1) : Value{});
}

/// `y` at the scale in input `index` and the zero point after it, in the type of input `like`.
Results quantised(const Call& call, Value y, int index, int like = 0) {
  const Value zero_point = call.nonempty_input(index + 1);
  return {quantized(y, reshape(call.input(index), {}),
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

Results qlinear_where(const Call& call) {
  return quantised(call, select(call.input(0), real_input(call, 1), real_input(call, 4)), 7, 1);
}

Results qlinear_softmax(const Call& call) {
  const Value x = real_input(call, 0);
  const int axis = normalise_axis(call.integer("axis", -1), x.rank());
  const Value rows = call.integer("opset") < 13 ? merge_axes(x, axis, x.rank()) : x;
  return quantised(call, reshape(softmax(rows, axis), x.shape()), 3);
}

/// QLinearAveragePool's count_include_pad divides by the whole kernel, so it also counts what a
/// last window has beyond the padding, which AveragePool's does not.
Window padded_to_last_window(Window window, Value x) {
  for (int i = 0; i < std::ssize(window); ++i) {
    WindowAxis& axis = window[i];
    if (!axis.round_up) continue;
    const Dim reach = (window_count(axis, x.extent(2 + i)) - 1) * axis.stride + axis.span();
    axis.pad_after = max(reach - axis.pad_before - x.extent(2 + i), 0);
    axis.round_up = false;
  }
  return window;
}

int channel_axis(const Call& call) { return call.flag("channels_last") ? -1 : 1; }

Results qlinear_global_average_pool(const Call& call) {
  const Value x = move_axis(real_input(call, 0), channel_axis(call), 1);
  const Value y = reduce(ReduceOp::Mean, x, axes_from(2, x.rank()));
  return quantised(call, move_axis(y, 1, channel_axis(call)), 3);
}

/// Its schema averages in float32, whose rounding decides the many means that lie half way between
/// two codes. So it is spelt without the `dequantize` that would make it an IntegerPool, and adds
/// the zero point before it rounds, as ONNX Runtime does.
Results qlinear_average_pool(const Call& call) {
  const Value codes = read_factor(call, 0, 2).values;
  const auto number = [&](int index) {
    return cast(reshape(call.input(index), {}), ElementType::F32);
  };
  Value x = cast(codes, ElementType::F32);
  if (call.nonempty_input(2)) x = x - number(2);
  x = move_axis(x * number(1), channel_axis(call), 1);

  const Window window = read_window(call, x);
  const Value means = call.flag("count_include_pad")
                          ? pool(PoolOp::AverageWithPadding, x, padded_to_last_window(window, x))
                          : pool(PoolOp::Average, x, window);
  Value steps = move_axis(means, 1, channel_axis(call)) / number(3);
  if (call.nonempty_input(4)) steps = steps + number(4);
  return {quantized(steps, scalar_like(steps, 1.0), {}, codes.element())};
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
    Factor factor = read_factor(call, index, index + 2);
    if (call.flag(transposed)) factor.values = swap_axes(factor.values, 0, 1);
    return factor;
  };
  const Value sums = integer_matmul(matrix(0, "transA"), matrix(3, "transB"));
  const Value y = scaled(with_bias(sums, call.nonempty_input(6)),
                         call.input(1) * call.real("alpha", 1), call.input(4));
  // The schema makes the result float32 if either is missing, and leaves the other's effect open.
  return call.nonempty_input(8) ? quantised(call, y, 7) : Results{y};
}

Results matmul_integer_to_float(const Call& call) {
  const Value a_zero_point = call.nonempty_input(4);
  if (!is_single(call.input(2)) || (a_zero_point && !is_single(a_zero_point))) {
    refuse("a_scale and a_zero_point must be scalars; quantise the activations per tensor");
  }
  const Value sums = integer_matmul(read_factor(call, 0, 4), read_factor(call, 1, 5));
  return {with_bias(scaled(sums, call.input(2), call.input(3)), call.nonempty_input(6))};
}

Results dynamic_quantize_matmul(const Call& call) {
  const Results a = dynamic_quantize_linear(call);
  const Value sums = integer_matmul({a[0].value, a[2].value}, read_factor(call, 1, 3));
  return {with_bias(scaled(sums, a[1].value, call.input(2)), call.nonempty_input(4))};
}

/// An LSTM whose W and R are transposed, with a scale for each direction or for each of its
/// columns.
Results dynamic_quantize_lstm(const Call& call) {
  constexpr int kFirstScale = 8;
  const auto real_weights = [&](int i) -> Operand {
    const int scale = kFirstScale + 2 * (i - 1);
    const auto [codes, zero_point] = read_factor(call, i, scale + 1);
    const auto aligned = [](Value x) {
      return x ? unsqueeze(x, x.rank() == 1 ? Axes{1, 2} : Axes{1}) : x;
    };
    const Value weights = dequantized(codes, aligned(call.input(scale)), aligned(zero_point));
    return {swap_axes(weights, 1, 2), ElementType::F32};
  };
  const Call with_w = call.with_input(1, real_weights(1));
  return find_operator("", "LSTM")->expand(with_w.with_input(2, real_weights(2)));
}

// ---- Weights in blocks ----

int64_t read_bits(const Call& call) {
  const int64_t bits = call.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) {
    refuse("only 2, 4 or 8 bits are supported, not {}; quantise the model so", bits);
  }
  return bits;
}

int64_t read_block(const Call& call, std::optional<int64_t> fallback = {}) {
  const int64_t block = call.integer("block_size", fallback);
  if (block < 1 || block > INT32_MAX) invalid("there cannot be blocks of {}", block);
  return block;
}

/// The numbers of `bits` bits in each byte, lowest first, along the last axis.
Value unpacked(Value bytes, int64_t bits) {
  if (bytes.element() != ElementType::U8 || bytes.rank() == 0) {
    invalid("packed weights must be rows of uint8, but are {}", to_string(bytes.type()));
  }
  return regroup_bits(bytes, 8, bits, bytes.extent(-1) * (8 / bits));
}

Results matmul_nbits(const Call& call) {
  if (call.nonempty_input(4)) refuse("g_idx is not supported; quantise the model without it");
  call.require_default("weight_prepacked", 0);
  // The least precision allowed for the input. Only that of int8 is faster than float32.
  constexpr int64_t kInt8Accuracy = 4;
  const bool takes_bytes = call.integer("accuracy_level", 0) == kInt8Accuracy;
  const int64_t bits = read_bits(call);
  const int64_t block = read_block(call);
  const Dim k = call.integer("K");
  const Dim n = call.integer("N");
  if (n.value() < 1) invalid("N must be positive, but is {}", n.value());
  // The inputs have a row for each column of the weights.
  const auto columns = [&](Value x, const Dim& count) {
    Value rows = reshape(x, {n, floor_div(element_count(x.shape()), n)});
    if (!is_float(x.element())) rows = unpacked(rows, bits);
    return slice(rows, 1, 0, count);
  };
  const Value scales = columns(call.input(2), ceil_div(k, block));
  const Value given = call.nonempty_input(3);
  const Value zeros =
      given ? columns(given, scales.extent(1)) : scalar_like(scales, Dim(1 << (bits - 1)));
  const Value weights =
      dequantized_weights(columns(call.input(1), k), scales, zeros, {1, block, takes_bytes});
  return {with_bias(matmul(call.input(0), swap_axes(weights, 0, 1)), call.nonempty_input(5))};
}

/// bitsandbytes' weights: each nibble, the high one first, picks one of 16 values from -1 to 1, and
/// each block of the whole matrix has a scale.
Results matmul_bnb4(const Call& call) {
  // 4-bit floats, and the quantiles of a normal distribution.
  const std::vector<double> floats = {0,        1.0 / 192, 2.0 / 3,  1,          1.0 / 3,  0.5,
                                      1.0 / 6,  0.25,      -0.,      -1.0 / 192, -2.0 / 3, -1,
                                      -1.0 / 3, -0.5,      -1.0 / 6, -0.25};
  const std::vector<double> quantiles = {
      -1,         -0.69619280, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.09105004, 0,
      0.07958030, 0.16093020,  0.24611230,  0.33791524,  0.44070983,  0.56261700,  0.72295684,  1};
  call.ignore({"training_mode"});  // only says whether the weights may be kept decoded
  const int64_t kind = call.integer("quant_type");
  if (kind != 0 && kind != 1) invalid("quant_type must be 0 or 1, but is {}", kind);
  const int64_t block = read_block(call);
  const Shape shape = {call.integer("N"), call.integer("K")};
  const Dim count = element_count(shape);
  const Value bytes = reshape(call.input(1), {ceil_div(count, 2), 1});
  if (bytes.element() != ElementType::U8) invalid("the weights must be uint8");
  const Value scales = reshape(call.input(2), {ceil_div(count, block), 1});

  const Value nibbles =
      merge_axes(concat({bit_field(bytes, 4, 4), bit_field(bytes, 0, 4)}, 1), 0, 2);
  const Dim filled = scales.extent(0) * block;
  const Value codes = pad(nibbles, 0, 0, filled - nibbles.extent(0), scalar_like(nibbles, 0.0));
  const Value table = constant(call.graph(), Tensor::of_reals(kind == 0 ? floats : quantiles));
  const Value blocks =
      reshape(take(table, cast(codes, ElementType::I32), 0), {scales.extent(0), block});
  const Value weights = reshape(slice(reshape(blocks * scales, {filled}), 0, 0, count), shape);
  return {matmul(call.input(0), call.flag("transB", true) ? swap_axes(weights, 0, 1) : weights)};
}

/// Gather, but an index out of range gives zeros.
Value take_or_zero(Value table, Value indices, int axis) {
  const Dim& extent = table.extent(axis);
  const Value inside = both(negation(less(indices, -extent)), less(indices, extent));
  const Value y = take(table, select(inside, indices, scalar_like(indices, 0.0)), axis);
  const Shape trailing(table.rank() - 1 - axis, 1);
  return select(reshape(inside, joined(indices.shape(), trailing)), y, scalar_like(y, 0.0));
}

/// The table is a tensor of 4 bits, or bytes that hold its last axis packed.
Results gather_block_quantized(const Call& call) {
  Value codes = call.input(0);
  const Value scales = call.input(2);
  Value zeros = call.nonempty_input(3);
  const int64_t bits = read_bits(call);
  if (!call.node().as<OnnxOp>()->reads_4_bits) {
    codes = unpacked(codes, bits);
    zeros = zeros ? slice(unpacked(zeros, bits), -1, 0, scales.extent(-1))
                  : scalar_like(scales, Dim(1 << (bits - 1)));
  }
  const CodedWeights blocks{normalise_axis(call.integer("quantize_axis", 1), codes.rank()),
                            read_block(call, 128)};
  const Value table = dequantized_weights(codes, scales, zeros, blocks);
  const int axis = normalise_axis(call.integer("gather_axis", 0), table.rank());
  return {{take_or_zero(table, call.input(1), axis), call.operand(2).declared}};
}

constexpr Operator kMicrosoftQuantizedRows[] = {
    {"DequantizeLinear", dequantize_linear},
    {"DynamicQuantizeLSTM", dynamic_quantize_lstm, "Computes in float32, on the weights' values."},
    {"DynamicQuantizeMatMul", dynamic_quantize_matmul},
    {"GatherBlockQuantized", gather_block_quantized},
    {"MatMulBnb4", matmul_bnb4, "The weights become float32; `--weights` narrows them again."},
    {"MatMulIntegerToFloat", matmul_integer_to_float},
    {"MatMulNBits", matmul_nbits,
     "No `g_idx`, and no prepacked weights. With `accuracy_level` 4, its input is [rounded to "
     "bytes](quantization.md#blocks)."},
    {"QGemm", qgemm},
    {"QLinearAdd", qlinear_binary<MapOp::Add>},
    {"QLinearAveragePool", qlinear_average_pool},
    {"QLinearConcat", qlinear_concat},
    {"QLinearGlobalAveragePool", qlinear_global_average_pool},
    {"QLinearLeakyRelu", qlinear_activation<MapOp::LeakyRelu>},
    {"QLinearMul", qlinear_binary<MapOp::Mul>},
    {"QLinearSigmoid", qlinear_activation<MapOp::Sigmoid>},
    {"QLinearSoftmax", qlinear_softmax},
    {"QLinearWhere", qlinear_where},
    {"QuantizeLinear", quantize_linear},
};

}  // namespace

extern const Family kMicrosoftQuantizedOperators = {"com.microsoft: quantised operators",
                                                    kMicrosoftQuantizedRows, "com.microsoft"};

}  // namespace nnplay::converter
