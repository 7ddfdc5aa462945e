// ONNX Runtime's general operators on tensors. Exporters wrote most of them before ONNX had its
// own.
#include "converter/import/expansion/registry.h"
#include "converter/import/expansion/subgraphs.h"
#include "converter/import/ops/resampling.h"
#include "converter/import/ops/selection.h"

namespace nnplay::converter {
namespace {

/// For those that ONNX has taken over under the same name.
Results as_in_onnx(const Call& call) { return expand_as(call.type(), call); }

Results expand_dims(const Call& call) {
  return {unsqueeze(call.input(0), {call.constant_input(1).integers().at(0)})};
}

Results unique_by_appearance(const Call& call) {
  const Results all = unique_of(call.input(0), 0, false);
  return {all[0], all[2], all[3]};
}

Results unfold_tensor(const Call& call) {
  const Value x = call.input(0);
  const int64_t axis = call.integer("dim", -1);
  const int64_t size = call.integer("size");
  const int64_t step = call.integer("step", 1);
  if (size < 1 || step < 1) invalid("the size and the step must be positive");
  require(call.graph(), less_equal(size, x.extent(axis)),
          "the input is too small: a window of {} does not fit an extent of {}",
          {size, x.extent(axis)});
  return {windows(x, axis, floor_div(x.extent(axis) - size, step) + 1, step, size)};
}

/// The 32-bit sums wrap alike, whatever the signs.
Results matmul_integer16(const Call& call) {
  const bool is_signed =
      is_signed_integer(call.input(0).element()) || is_signed_integer(call.input(1).element());
  const ElementType type = is_signed ? ElementType::I32 : ElementType::U32;
  return {matmul(cast(call.input(0), type), cast(call.input(1), type))};
}

/// The distance of each row of a from each of b, as |a|^2 - 2 a.b + |b|^2. That is a product, but
/// cancels for rows that are near, so it is worked out in double.
Results pairwise_distances(const Call& call) {
  const bool squared = call.choice("metric", {"sqeuclidean", "euclidean"}) == 0;
  const Value a = cast(call.input(0), ElementType::F64);
  const Value b = cast(call.input(1), ElementType::F64);
  if (a.rank() != 2 || b.rank() != 2) {
    invalid("it needs matrices, but has {} and {}", to_string(a.shape()), to_string(b.shape()));
  }
  const Value lengths =
      reduce(ReduceOp::Sum, a * a, {1}) + reduce(ReduceOp::Sum, b * b, {1}, false);
  const Value y = max(matmul(a, swap_axes(b, 0, 1)) * -2.0 + lengths, 0.0);
  return {cast(squared ? y : apply(MapOp::Sqrt, y), call.input(0).element())};
}

/// For each matrix of a [row, column, batch], the rows that `chosen` [rows, 1, batch] names.
Value chosen_rows(Value a, Value chosen) {
  return take_along(a, broadcast_to(chosen, {chosen.extent(0), a.extent(1), a.extent(2)}), 0);
}

/// One round of Gauss-Jordan elimination. Of the rows that are still free, the one with the largest
/// element in column k clears that column in all the others. No row is moved or scaled: the round
/// gives its pivot's row and value, with which that is done once, at the end.
Iteration eliminate_column(Value a, Value is_free, const Dim& k) {
  const Value column = slice(a, 1, k, 1);
  const Value sizes = select(is_free, apply(MapOp::Abs, column), lowest_like(a));
  const Value best = reduce(ReduceOp::ArgMax, sizes, {0});
  const Value pivot_row = chosen_rows(a, best);
  const Value pivot = slice(pivot_row, 1, k, 1);
  const Value is_other = not_equal(per_channel(iota(a.graph(), a.extent(0)), 4), best);
  const Value factors = select(is_other, column / pivot, scalar_like(a, 0.0));
  return {.carried = {a - factors * pivot_row, both(is_free, is_other)},
          .stacked = {pick(best, 0, 0), pick(pivot, 0, 0)}};
}

/// The batch goes last, so that vectors run along it, or along the rows of a single matrix.
Results matrix_inverse(const Call& call) {
  Graph& graph = call.graph();
  const Value x = call.input(0);
  if (!is_float(x.element())) invalid("it needs floats, but has {}", name_of(x.element()));
  const Dim size = require_equal(graph, x.extent(-2), x.extent(-1), "extents of the matrices");
  if (size == 0) return {x};
  const Dim count = element_count(part_of(x.shape(), 0, x.rank() - 2));
  const Value matrices = move_axis(reshape(x, {count, size, size}), 0, -1);
  const Value places = unsqueeze(iota(graph, size), {1});
  const Value identity = cast(equal(unsqueeze(places, {1}), places), x.element());
  const Value augmented = concat({matrices, broadcast_to(identity, matrices.shape())}, 1);
  const Value all = broadcast_to(cast(scalar_like(x, 1.0), ElementType::Bool), {size, 1, count});
  enum { kMatrices, kIsFree, kPivotRows, kPivots };
  const Results done =
      loop(graph, size, 1, {augmented, all}, {},
           [](Graph& /*graph*/, const Dim& k, const std::vector<Operand>& carried,
              const std::vector<Operand>& /*captures*/) {
             return eliminate_column(carried[kMatrices].value, carried[kIsFree].value, k);
           });
  const Value rows =
      chosen_rows(slice(done[kMatrices].value, 1, size, size), done[kPivotRows].value);
  return {reshape(move_axis(rows / done[kPivots].value, -1, 0), x.shape())};
}

constexpr Operator kMicrosoftTensorRows[] = {
    {"CDist", pairwise_distances},
    {"CropAndResize", crop_and_resize},
    {"ExpandDims", expand_dims, "`axis` must be constant."},
    {"GatherND", as_in_onnx},
    {"GridSample", as_in_onnx},
    {"Inverse", matrix_inverse},
    {"MatMulInteger16", matmul_integer16},
    {"Pad", as_in_onnx},
    {"Range", as_in_onnx},
    {"Trilu", as_in_onnx},
    {"UnfoldTensor", unfold_tensor},
    {"Unique", unique_by_appearance},
};

}  // namespace

extern const Family kMicrosoftTensorOperators = {"com.microsoft: general operators",
                                                 kMicrosoftTensorRows, "com.microsoft"};

}  // namespace nnplay::converter
