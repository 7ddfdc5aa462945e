// Operators that choose elements by their values, so that most have a size which depends on data.
#include "converter/import/ops/selection.h"

#include <algorithm>

#include "converter/import/expansion/call.h"
#include "converter/ir/graph/selection_primitives.h"

namespace nnplay::converter {
namespace {

/// How many elements to plan for a selection to keep.
constexpr int64_t kTypicalCount = 64;

/// The first `count` rows of `list`, which a step has filled that far.
Value filled_part(Value list, Value count, const char* name) {
  const Dim& room = list.extent(0);
  const Symbol like{.name = name,
                    .min = 0,
                    .max = room.max(),
                    .typical = std::min(room.typical(), kTypicalCount)};
  return slice(list, 0, 0, read_dims(count, like)[0]);
}

/// Where `x`, taken as one long vector, is not zero.
Value true_positions(Value x, const char* name) {
  const Value mask = merge_axes(cast(x, ElementType::Bool), 0, x.rank());
  const std::vector<Value> found = add_primitive(
      x.graph(), NonZero{}, {mask}, {{ElementType::I64, mask.shape()}, {ElementType::I64, {}}});
  return filled_part(found[0], found[1], name);
}

/// The positions of the first `count` of `items` [..., n, keys] in sorted order.
Value sorted_positions(Value items, const Dim& count, bool descending = false) {
  return add_primitive(
      Sort{descending}, {cast(items, lane_of(items.element()))},
      {ElementType::I64, joined(part_of(items.shape(), 0, items.rank() - 2), {count})});
}

Results top_k(const Call& call) {
  call.ignore({"sorted"});  // without it any order will do
  const Value x = call.input(0);
  const int64_t axis = call.integer("axis", -1);
  const Dim k =
      call.opset() < 10 ? call.integer("k") : call.dim_input(1, {.typical = kTypicalCount});
  require(call.graph(), both(less_equal(0, k), less_equal(k, x.extent(axis))),
          "it cannot take {} of {} elements", {k, x.extent(axis)});
  const bool largest = call.flag("largest", true);
  // A search needs no list. But NaN wins either search, and here it is never the smallest.
  if (k == 1 && (largest || !is_float(x.element()))) {
    const Value position = reduce(largest ? ReduceOp::ArgMax : ReduceOp::ArgMin, x, {axis});
    return {take_along(x, position, axis), position};
  }
  const Value rows = move_axis(x, axis, -1);
  const Value positions = sorted_positions(unsqueeze(rows, {-1}), max(k, 0), largest);
  return {move_axis(take_along(rows, positions, -1), -1, axis), move_axis(positions, -1, axis)};
}

Results non_zero(const Call& call) {
  const Value x = call.input(0);
  Value rest = unsqueeze(true_positions(x, "the count of non-zero elements"), {0});
  if (x.rank() == 0) return {slice(rest, 0, 0, 0)};
  std::vector<Value> coordinates(x.rank());
  for (int axis = x.rank() - 1; axis > 0; --axis) {
    const Value outer = rest / max(x.extent(axis), 1);
    coordinates[axis] = rest - outer * x.extent(axis);
    rest = outer;
  }
  coordinates[0] = rest;
  return {concat(coordinates, 0)};
}

/// The first input, flattened unless the node has an axis.
Value input_or_flattened(const Call& call) {
  const Value x = call.input(0);
  return call.has("axis") ? x : merge_axes(x, 0, x.rank());
}

Results compress(const Call& call) {
  const Value positions = true_positions(call.input(1), "the count of true conditions");
  return {take(input_or_flattened(call), positions, call.integer("axis", 0))};
}

/// Whether each of the `rows` [n, w] differs from the one before. The first does; NaN equals NaN.
Value starts_of_runs(Value rows) {
  const Dim first = min(rows.extent(0), 1);
  const Value earlier = slice(rows, 0, 0, rows.extent(0) - first);
  const Value later = slice(rows, 0, first, rows.extent(0) - first);
  Value differs = not_equal(earlier, later);
  if (is_float(rows.element())) {
    differs = both(differs, either(equal(earlier, earlier), equal(later, later)));
  }
  return concat({broadcast_to(scalar_like(differs, 1.0), {first}),
                 reduce(ReduceOp::Max, differs, {1}, false)},
                0);
}

/// The y for which y[permutation[i]] = values[i].
Value unpermuted(Value values, Value permutation) {
  return scatter(values, unsqueeze(permutation, {-1}), values, along_axis(1, 0),
                 ScatterOp::Replace);
}

Results unique(const Call& call) {
  return unique_of(input_or_flattened(call), call.integer("axis", 0), call.flag("sorted", true));
}

Results non_max_suppression(const Call& call) {
  Graph& graph = call.graph();
  const Value boxes = cast(call.input(0), ElementType::F32);
  const Value scores = cast(call.input(1), ElementType::F32);
  if (boxes.rank() != 3 || scores.rank() != 3) {
    invalid("its boxes {} and scores {} must be [images, boxes, 4] and [images, classes, boxes]",
            to_string(boxes.shape()), to_string(scores.shape()));
  }
  const Dim images = require_equal(graph, boxes.extent(0), scores.extent(0),
                                   "numbers of images in the boxes and the scores");
  const Dim count =
      require_equal(graph, boxes.extent(1), scores.extent(2), "numbers of boxes and of scores");
  require(graph, equal(boxes.extent(2), 4), "a box has {} numbers, not 4", {boxes.extent(2)});

  // Exporters say "all" with INT64_MAX, which is too large for arithmetic on sizes.
  const Dim limit =
      call.nonempty_input(2)
          ? read_dims(min(max(reshape(call.input(2), {}), 0.0), count),
                      {.name = "the most boxes per class", .min = 0, .typical = kTypicalCount})[0]
          : 0;
  const auto threshold = [&](int index) {
    const Value given = call.nonempty_input(index);
    return given ? reshape(cast(given, ElementType::F32), {}) : Value{};
  };
  const Value most_overlap = call.nonempty_input(3) ? threshold(3) : scalar_like(scores, 0.0);
  const std::vector<Value> found = add_primitive(
      graph, Nms{call.flag("center_point_box")}, {boxes, scores, most_overlap, threshold(4)},
      {{ElementType::I64, {images, scores.extent(1), limit, 3}}, {ElementType::I64, {}}});
  return {filled_part(merge_axes(found[0], 0, 3), found[1], "the count of selected boxes")};
}

constexpr Operator kSelectionRows[] = {
    {"Compress", compress},
    {"NonMaxSuppression", non_max_suppression},
    {"NonZero", non_zero, "Of a scalar, the result has no rows, as the specification says."},
    {"TopK", top_k, "The result is always sorted, and NaN counts as the largest value."},
    {"Unique", unique, "All NaNs count as one value, the largest."},
};

}  // namespace

Results unique_of(Value x, int64_t axis, bool sorted) {
  Graph& graph = x.graph();
  const Value rows = merge_axes(move_axis(x, axis, 0), 1, x.rank());
  const Dim& total = rows.extent(0);

  // Once sorted, equal rows form a run, which starts with the one that came first.
  const Value order = sorted_positions(rows, total);
  const Value is_start = starts_of_runs(take(rows, order, 0));
  const Value starts = true_positions(is_start, "the count of unique elements");
  const Dim& runs = starts.extent(0);
  Value firsts = take(order, starts, 0);
  Value counts = slice(concat({starts, dims(graph, {total})}, 0), 0, 1, runs) - starts;
  Value run_of = prefix(ReduceOp::Sum, cast(is_start, ElementType::I64), 0) - 1.0;
  if (!sorted) {
    const Value by_appearance = sorted_positions(unsqueeze(firsts, {-1}), runs);
    firsts = take(firsts, by_appearance, 0);
    counts = take(counts, by_appearance, 0);
    run_of = take(unpermuted(iota(graph, runs), by_appearance), run_of, 0);
  }
  return {take(x, firsts, axis), firsts, unpermuted(run_of, order), counts};
}

extern const Family kSelectionOperators = {"Sorting and selection", kSelectionRows};

}  // namespace nnplay::converter
