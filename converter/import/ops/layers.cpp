// Matrix products, convolution and pooling.
#include "converter/import/expansion/expansion.h"
#include "converter/import/ops/conv_transpose.h"
#include "converter/import/ops/pooling.h"
#include "converter/import/ops/window.h"
#include "converter/ir/builder/signal.h"

namespace nnplay::converter {
namespace {

Results matmul_op(const Call& call) { return {matmul(call.input(0), call.input(1))}; }

Results gemm(const Call& call) {
  const auto matrix = [&](int index, std::string_view transposed) {
    Value x = call.input(index);
    const bool has_any_rank = index == 0 && call.opset() >= 29 && x.rank() > 0;
    // ONNX Runtime takes a vector for one row, as PyTorch's exports need when a batch of 1 has been
    // squeezed. Where only one rank can be kept, it had better be the matrix's.
    if (index == 0 && x.rank() == 1 && !has_any_rank && call.expansion().may_fork) {
      x = unsqueeze(x, {0});
    }
    if (x.rank() != 2 && !has_any_rank) {
      invalid("input {} must be a matrix, but is {}", index, to_string(x.shape()));
    }
    return call.flag(transposed) && x.rank() > 1 ? swap_axes(x, -2, -1) : x;
  };
  const auto scaled = [&](Value x, std::string_view name) {
    const float factor = call.real(name, 1);
    if (factor == 1) return x;
    return is_float(x.element()) ? x * factor
                                 : cast(cast(x, ElementType::F64) * factor, x.element());
  };
  const Value y = scaled(matmul(matrix(0, "transA"), matrix(1, "transB")), "alpha");
  const Value c = call.nonempty_input(2);
  call.ignore({"broadcast"});
  return {call.real("beta", 1) != 0 && c ? y + scaled(c, "beta") : y};
}

/// The rows [tokens * selections] of a mixture of experts, sorted by their groups.
struct Routing {
  /// Where each row comes to lie.
  Value places;
  /// How many each group has, which is read in the run.
  Shape counts;
};

Routing route(Value chosen, int64_t groups) {
  const Dim& rows = chosen.extent(0);
  const Value is_chosen = cast(
      equal(leading_iota(chosen.graph(), groups, 2, chosen.element()), chosen), ElementType::I64);
  const Value before = prefix(ReduceOp::Sum, merge_axes(is_chosen, 0, 2), 0, true);
  const Symbol like{.name = "a group's rows",
                    .min = 0,
                    .max = rows.max(),
                    .typical = std::max<int64_t>(rows.typical() / groups, 1)};
  return {pick(take_along(reshape(before, is_chosen.shape()), unsqueeze(chosen, {0}), 0), 0, 0),
          read_dims(reduce(ReduceOp::Sum, is_chosen, {1}, false), like)};
}

/// One product for each group, of just the rows that chose it, so that its weights are packed.
Results grouped_matmul(const Call& call) {
  const Value x = call.input(0);
  const Value chosen = call.input(2);
  if (x.rank() != 2 || call.input(1).rank() != 3 || chosen.rank() != 2) {
    invalid("the input, the weights and the indices must have ranks 2, 3 and 2");
  }
  const Value weights = call.flag("transB") ? swap_axes(call.input(1), 1, 2) : call.input(1);
  const int64_t groups = values_of({weights.extent(0)})[0];
  if (groups < 1) invalid("it has no groups");
  require_equal(call.graph(), x.extent(0), chosen.extent(0), "numbers of tokens");
  const Value bias = call.nonempty_input(3);

  const Dim rows = element_count(chosen.shape());
  const auto [places, counts] = route(reshape(chosen, {rows}), groups);
  const Value tokens = iota(call.graph(), rows) / max(chosen.extent(1), 1);
  const Value sorted = take(
      x, scatter(tokens, unsqueeze(places, {1}), tokens, along_axis(1, 0), ScatterOp::Replace), 0);
  std::vector<Value> products;
  Dim start = 0;
  for (int64_t group = 0; group < groups; ++group) {
    const Value y = matmul(slice(sorted, 0, start, counts[group]), pick(weights, 0, group));
    products.push_back(bias ? y + pick(bias, 0, group) : y);
    start = running_sum(start, counts[group]);
  }
  require(call.graph(), equal(start, rows), "a group's index is not from 0 to {}", {groups - 1});
  return {split_axis(take(concat(products, 0), places, 0), 0, chosen.shape())};
}

Results conv_op(const Call& call) {
  const Value x = call.input(0);
  const Value weights = call.input(1);
  return {conv(x, weights, call.nonempty_input(2), read_window(call, x, weights),
               call.integer("group", 1))};
}

/// Samples the input where each tap has moved to, which leaves a convolution over the taps alone.
Results deform_conv(const Call& call) {
  Graph& graph = call.graph();
  const Value x = call.input(0);
  const Value weights = call.input(1);
  const Window window = read_window(call, x, weights);
  const int axes = static_cast<int>(window.size());
  Shape taps;
  Shape counts;
  for (int i = 0; i < axes; ++i) {
    taps.emplace_back(window[i].taps);
    counts.push_back(window_count(window[i], x.extent(2 + i)));
    require_equal(graph, call.input(2).extent(2 + i), counts[i], "sizes of offsets and output");
  }
  const int64_t groups = call.integer("offset_group", 1);
  if (groups < 1 || groups > INT32_MAX) invalid("there cannot be {} groups of offsets", groups);
  const Dim images = x.extent(0) * groups;
  const Dim all_taps = element_count(taps);
  const Dim outputs = element_count(counts);

  const Value offsets =
      reshape(call.input(2), joined(joined(joined({images}, taps), {axes}), counts));
  std::vector<Taps> tables;
  for (int i = 0; i < axes; ++i) {
    const Value tap = leading_iota(graph, taps[i], 2 * axes - i, offsets.element());
    const Value output = leading_iota(graph, counts[i], axes - i, offsets.element());
    const Value positions = tap * Dim(window[i].dilation) +
                            (output * Dim(window[i].stride) - window[i].pad_before) +
                            pick(offsets, 1 + axes, i);
    tables.push_back(taps_around(merge_axes(positions, 1, positions.rank()), {}));
  }
  if (const Value mask = call.nonempty_input(4)) {
    tables[0].weights = tables[0].weights * reshape(mask, {images, all_taps * outputs});
  }
  const Value grouped =
      reshape(x, joined({images, floor_div(x.extent(1), groups)}, part_of(x.shape(), 2, x.rank())));
  const Value samples =
      reshape(sample_points(grouped, tables, true), {x.extent(0), x.extent(1), all_taps, outputs});
  const Value y =
      conv(samples, reshape(weights, {weights.extent(0), weights.extent(1), all_taps, 1}),
           call.nonempty_input(3), {{.taps = all_taps.value()}, {}}, call.integer("group", 1));
  return {reshape(y, joined(part_of(y.shape(), 0, 2), counts))};
}

Results causal_conv_with_state(const Call& call) {
  const Value x = call.input(0);
  const Value weights = call.input(1);
  if (x.rank() != 3 || weights.rank() != 3) {
    invalid("the input {} and the weights {} must have rank 3", to_string(x.shape()),
            to_string(weights.shape()));
  }
  const std::vector<int64_t> filter = values_of(weights.shape());
  // A convolution needs one window, which an empty input would lack without the padding.
  const WindowAxis window{.taps = filter[2],
                          .dilation = call.integer("dilation", 1),
                          .pad_after = equal(x.extent(2), 0)};
  if (std::min(window.taps, window.dilation) < 1) invalid("its kernel or dilation is below 1");
  const Dim history = Dim(window.taps - 1) * window.dilation;
  const Value past = call.nonempty_input(3);
  if (past)
    require_equal(call.graph(), past.extent(2), history, "lengths of state given and needed");
  const Value sequence = past ? concat({past, x}, 2) : pad(x, 2, history, 0, scalar_like(x, 0.0));
  Value y = slice(conv(sequence, weights, call.nonempty_input(2), {window}, filter[0]), 2, 0,
                  x.extent(2));
  if (call.choice("activation", {"none", "silu", "swish"}) != 0) y = apply(MapOp::Silu, y, 1.0F);
  return {y, slice(sequence, 2, x.extent(2), history)};
}

constexpr Operator kLayerRows[] = {
    {"AveragePool", average_pool},
    {"CausalConvWithState", causal_conv_with_state},
    {"Col2Im", col_to_image},
    {"Conv", conv_op},
    {"ConvTranspose", conv_transpose},
    {"DeformConv", deform_conv},
    {"Gemm", gemm},
    {"GroupedMatMul", grouped_matmul, "The number of groups must be fixed."},
    {"LpPool", lp_pool},
    {"MatMul", matmul_op},
    {"MaxPool", max_pool},
    {"MaxUnpool", max_unpool},
};

}  // namespace

extern const Family kLayerOperators = {"Products, convolution and pooling", kLayerRows};

}  // namespace nnplay::converter
