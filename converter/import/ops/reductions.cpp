// Operators that combine the elements along some axes.
#include "converter/import/expansion/call.h"
#include "converter/import/expansion/subgraphs.h"

namespace nnplay::converter {
namespace {

/// A Reduce operator's axes, and whether they stay.
struct Reduction {
  explicit Reduction(const Call& call)
      : x(call.input(0)),
        axes(call.integers_or_input("axes", 1).value_or(Axes{})),
        keep_axes(call.flag("keepdims", true)) {
    if (!call.flag("noop_with_empty_axes") && axes.empty()) axes = axes_from(0, x.rank());
  }

  Value operator()(ReduceOp op, Value values) const { return reduce(op, values, axes, keep_axes); }
  /// x in a type that has logarithms and roots.
  Value real() const { return is_float(x.element()) ? x : cast(x, ElementType::F64); }

  Value x;
  Axes axes;
  bool keep_axes;
};

template <ReduceOp kOp>
Results reduce_op(const Call& call) {
  const Reduction over(call);
  return {over(kOp, over.x)};
}

Results reduce_mean(const Call& call) {
  const Reduction over(call);
  const Value mean = over(ReduceOp::Mean, over.x);
  Dim terms = 1;
  for (const int64_t axis : over.axes) terms *= over.x.extent(axis);
  if (!terms.from_data() || terms.min() > 0 || !is_float(mean.element())) return {mean};
  // ONNX leaves the mean of nothing open. An EmbeddingBag's empty bag needs ONNX Runtime's 0.
  const Value has_terms = cast(reshape(dims(call.graph(), {terms}), {}), ElementType::Bool);
  return {select(has_terms, mean, scalar_like(mean, 0.0))};
}

Results reduce_l1(const Call& call) {
  const Reduction over(call);
  return {over(ReduceOp::Sum, apply(MapOp::Abs, over.x))};
}

Results reduce_sum_square(const Call& call) {
  const Reduction over(call);
  return {over(ReduceOp::Sum, over.x * over.x)};
}

Results reduce_l2(const Call& call) {
  const Reduction over(call);
  const Value x = over.real();
  return {cast(apply(MapOp::Sqrt, over(ReduceOp::Sum, x * x)), over.x.element())};
}

Results reduce_log_sum(const Call& call) {
  const Reduction over(call);
  return {cast(apply(MapOp::Log, over(ReduceOp::Sum, over.real())), over.x.element())};
}

Results reduce_log_sum_exp(const Call& call) {
  const Reduction over(call);
  const Value x = over.real();
  // Shifting by an infinite maximum would make NaN of what has a limit.
  const Value top = reduce(ReduceOp::Max, x, over.axes);
  const Value shift =
      select(less(apply(MapOp::Abs, top), highest_like(x)), top, scalar_like(x, 0.0));
  const Value sum = over(ReduceOp::Sum, apply(MapOp::Exp, x - shift));
  return {cast(apply(MapOp::Log, sum) + reshape(shift, sum.shape()), over.x.element())};
}

template <ReduceOp kFirst, ReduceOp kLast>
Results arg_extreme(const Call& call) {
  return {reduce(call.flag("select_last_index") ? kLast : kFirst, call.input(0),
                 {call.integer("axis", 0)}, call.flag("keepdims", true))};
}

template <ReduceOp kOp>
Results global_pool(const Call& call) {
  return {reduce(kOp, call.input(0), axes_from(2, call.input(0).rank()))};
}

Results global_lp_pool(const Call& call) {
  const Value x = call.input(0);
  const double p = call.real("p", 2);
  const Value powers = apply(MapOp::Pow, apply(MapOp::Abs, x), scalar_like(x, p));
  return {apply(MapOp::Pow, reduce(ReduceOp::Sum, powers, axes_from(2, x.rank())),
                scalar_like(x, 1 / p))};
}

template <ReduceOp kOp>
Results cumulative(const Call& call) {
  const int64_t axis = call.constant_input(1).integers().at(0);
  const auto oriented = [&](Value x) { return call.flag("reverse") ? reverse(x, axis) : x; };
  return {oriented(prefix(kOp, oriented(call.input(0)), axis, call.flag("exclusive")))};
}

/// log(exp(x) + exp(y))
Value log_add_exp(Value x, Value y) {
  // Equal infinities have no difference.
  const Value gap = select(equal(x, y), scalar_like(x, 0.0), -apply(MapOp::Abs, x - y));
  return max(x, y) + apply(MapOp::Softplus, gap);
}

/// No one shift suits every prefix, so the sums are kept as logarithms. After round k, each element
/// holds the sum of the 2^(k + 1) terms that end with it.
Results log_cum_sum_exp(const Call& call) {
  constexpr int64_t kMostRounds = 40;
  const Value x = call.input(0);
  const int64_t axis = call.integer("axis", 0);
  const Dim& extent = x.extent(axis);
  std::vector<Dim> rounds(kMostRounds);
  for (int64_t k = 0; k < kMostRounds; ++k) rounds[k] = less(int64_t{1} << k, extent) * (k + 1);
  return loop(call.graph(), max(rounds), 1, {x}, {},
              [&](Graph& /*graph*/, const Dim& round, const std::vector<Operand>& carried,
                  const std::vector<Operand>& /*captures*/) {
                std::vector<Dim> powers(kMostRounds);
                for (int64_t k = 0; k < kMostRounds; ++k) {
                  powers[k] = equal(round, k) * (int64_t{1} << k);
                }
                const Dim reach = max(powers);
                const Value y = carried[0].value;
                const Value earlier =
                    pad(slice(y, axis, 0, extent - reach), axis, reach, 0, lowest_like(y));
                return Iteration{.carried = {log_add_exp(y, earlier)}};
              });
}

/// Until opset 13, the softmax family worked on all the axes from `axis` on, as one.
template <class Function>
Results along_rows(const Call& call, const Function& function) {
  const Value x = call.input(0);
  if (call.opset() >= 13) return {function(x, normalise_axis(call.integer("axis", -1), x.rank()))};
  const int axis = normalise_axis(call.integer("axis", x.rank() > 1 ? 1 : 0), x.rank());
  return {reshape(function(merge_axes(x, axis, x.rank()), axis), x.shape())};
}

template <bool kLogarithm>
Results softmax_op(const Call& call) {
  return along_rows(call, [](Value x, int axis) { return softmax(x, axis, kLogarithm); });
}

Results hardmax(const Call& call) {
  return along_rows(call, [](Value x, int axis) {
    const Value positions = per_channel(iota(x.graph(), x.extent(axis)), x.rank() - axis + 1);
    return cast(equal(positions, reduce(ReduceOp::ArgMax, x, {axis})), x.element());
  });
}

constexpr std::string_view kConstantAxes = "`axes` must be constant.";
constexpr std::string_view kNanWins = "A NaN wins, as in NumPy.";

constexpr Operator kReductionRows[] = {
    {"ArgMax", arg_extreme<ReduceOp::ArgMax, ReduceOp::ArgMaxLast>, kNanWins},
    {"ArgMin", arg_extreme<ReduceOp::ArgMin, ReduceOp::ArgMinLast>, kNanWins},
    {"CumProd", cumulative<ReduceOp::Product>, "`axis` must be constant."},
    {"CumSum", cumulative<ReduceOp::Sum>, "`axis` must be constant."},
    {"GlobalAveragePool", global_pool<ReduceOp::Mean>},
    {"GlobalLpPool", global_lp_pool},
    {"GlobalMaxPool", global_pool<ReduceOp::Max>},
    {"Hardmax", hardmax},
    {"LogCumSumExp", log_cum_sum_exp},
    {"LogSoftmax", softmax_op<true>},
    {"ReduceL1", reduce_l1, kConstantAxes},
    {"ReduceL2", reduce_l2, kConstantAxes},
    {"ReduceLogSum", reduce_log_sum, kConstantAxes},
    {"ReduceLogSumExp", reduce_log_sum_exp, kConstantAxes},
    {"ReduceMax", reduce_op<ReduceOp::Max>, kConstantAxes},
    {"ReduceMean", reduce_mean,
     "`axes` must be constant. The mean of no floats is NaN, as in NumPy."},
    {"ReduceMin", reduce_op<ReduceOp::Min>, kConstantAxes},
    {"ReduceProd", reduce_op<ReduceOp::Product>, kConstantAxes},
    {"ReduceSum", reduce_op<ReduceOp::Sum>, kConstantAxes},
    {"ReduceSumSquare", reduce_sum_square, kConstantAxes},
    {"Softmax", softmax_op<false>},
};

}  // namespace

extern const Family kReductionOperators = {"Reductions", kReductionRows};

}  // namespace nnplay::converter
