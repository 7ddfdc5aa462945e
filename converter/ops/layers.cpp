// Matrix products, convolution and pooling.
#include "converter/ops/conv_transpose.h"
#include "converter/ops/window.h"

namespace nnplay::converter {
namespace {

Results matmul_op(const Call& call) { return {matmul(call.input(0), call.input(1))}; }

Results gemm(const Call& call) {
  const auto matrix = [&](int index, std::string_view transposed) {
    const Value x = call.input(index);
    if (x.rank() != 2) invalid("input {} must be a matrix, but is {}", index, to_string(x.shape()));
    return call.flag(transposed) ? swap_axes(x, 0, 1) : x;
  };
  const auto scaled = [&](Value x, std::string_view name) {
    const float factor = call.real(name, 1);
    if (factor == 1) return x;
    return is_float(x.element()) ? x * factor
                                 : cast(cast(x, ElementType::F64) * factor, x.element());
  };
  const Value y = scaled(matmul(matrix(0, "transA"), matrix(1, "transB")), "alpha");
  const Value c = call.nonempty_input(2);
  return {c && call.real("beta", 1) != 0 ? y + scaled(c, "beta") : y};
}

Results conv_op(const Call& call) {
  const Value x = call.input(0);
  const Value weights = call.input(1);
  return {conv(x, weights, call.nonempty_input(2), read_window(call, x, weights),
               call.integer("group", 1))};
}

Results max_pool(const Call& call) {
  const Value x = call.input(0);
  return {pool(PoolOp::Max, x, read_window(call, x))};
}

Results average_pool(const Call& call) {
  const Value x = call.input(0);
  const PoolOp op = call.flag("count_include_pad") ? PoolOp::AverageWithPadding : PoolOp::Average;
  return {pool(op, x, read_window(call, x))};
}

constexpr Operator kOperators[] = {
    {"AveragePool", average_pool},
    {"Conv", conv_op},
    {"ConvTranspose", conv_transpose},
    {"Gemm", gemm},
    {"MatMul", matmul_op},
    {"MaxPool", max_pool},
};

}  // namespace

extern const Family kLayerOperators = {"Products, convolution and pooling", kOperators};

}  // namespace nnplay::converter
