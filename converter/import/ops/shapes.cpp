// Operators that make constants, ask for shapes, or rearrange a tensor without arithmetic.
#include <algorithm>
#include <numeric>

#include "converter/import/expansion/expansion.h"

namespace nnplay::converter {
namespace {

Results constant_op(const Call& call) {
  if (call.has("value_string") || call.has("value_strings")) {
    refuse("tensors of type string are not supported; cut the graph after them");
  }
  std::optional<Tensor> tensor = call.tensor(call.has("value") ? "value" : "sparse_value");
  if (call.has("value_int")) tensor = Tensor::of_integers({call.integer("value_int")}).reshaped({});
  if (call.has("value_ints")) tensor = Tensor::of_integers(call.integers("value_ints"));
  if (call.has("value_float")) tensor = Tensor::of_reals({call.real("value_float")}).reshaped({});
  if (call.has("value_floats")) tensor = Tensor::of_reals(call.reals("value_floats"));
  if (!tensor) invalid("it has no value");
  return {widened(constant(call.graph(), *tensor))};
}

/// A list that is a shape.
Shape read_extents(Value list) {
  const Shape shape = read_dims(list);
  for (const Dim& extent : shape) {
    require(list.graph(), less_equal(0, extent), "the extent {} is negative", {extent});
  }
  return shape;
}

Results constant_of_shape(const Call& call) {
  Operand y = widened(constant(call.graph(), call.tensor("value").value_or(Tensor::of_reals({0}))));
  y.value = broadcast_to(reshape(y.value, {}), read_extents(call.input(0)));
  return {y};
}

Results shape_op(const Call& call) {
  const Shape& shape = call.input(0).shape();
  const int64_t rank = std::ssize(shape);
  const auto bound = [&](int64_t at) {
    return std::clamp<int64_t>(at < 0 ? at + rank : at, 0, rank);
  };
  const int64_t start = bound(call.integer("start", 0));
  const int64_t end = std::max(start, bound(call.integer("end", rank)));
  return {dims(call.graph(), part_of(shape, start, end))};
}

Results size_op(const Call& call) {
  return {reshape(dims(call.graph(), {element_count(call.input(0).shape())}), {})};
}

/// Whether a requested extent may be 0 or -1, with their special meanings, in ordinary use. One
/// that was worked out from the inputs' shapes is taken as it stands, under a check.
bool may_be_special(const Dim& extent) {
  return extent.is_constant() || extent.typical() <= 0 || (extent.from_data() && extent.min() < 0);
}

Results reshape_op(const Call& call) {
  const Value x = call.input(0);
  Graph& graph = call.graph();
  const bool zero_copies = !call.flag("allowzero");
  Shape shape = call.opset() < 5 ? shape_of(call.integers("shape")) : call.dims_input(1);
  Dim given = 1;
  Dim inferred_count = 0;
  std::vector<Dim> is_inferred(shape.size());
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    Dim& extent = shape[axis];
    const Dim copied = zero_copies && axis < x.rank() ? x.extent(axis) : 0;
    if (extent != copied && may_be_special(extent)) {
      require(graph, less_equal(-1, extent), "the extent {} is below -1", {extent});
      is_inferred[axis] = equal(extent, -1);
      extent = select(equal(extent, 0), copied, extent);
    } else if (extent != copied) {
      require(graph, either(less(0, extent), both(equal(extent, 0), equal(copied, 0))),
              "the extent {} was expected to be positive; fix the shapes with --shape", {extent});
    }
    inferred_count += is_inferred[axis];
    given *= is_inferred[axis] == 0 ? extent : max(extent, -extent);
  }
  require(graph, less_equal(inferred_count, 1), "only one extent may be -1");
  const Dim rest = inferred_count == 0 ? 0 : floor_div(element_count(x.shape()), given);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    shape[axis] = select(is_inferred[axis], rest, shape[axis]);
    // As an atom, so that the product of the extents stays one term.
    if (!is_inferred[axis].is_constant()) shape[axis] = max(shape[axis], 0);
  }
  return {reshape(x, shape)};
}

Results flatten(const Call& call) {
  const Value x = call.input(0);
  const int64_t given = call.integer("axis", 1);
  const int axis = given == x.rank() ? x.rank() : normalise_axis(given, x.rank());
  return {merge_axes(merge_axes(x, axis, x.rank()), 0, axis)};
}

/// Whether a Squeeze without axes drops this one.
bool drops_axis(const Call& call, int axis) {
  const Dim& extent = call.input(0).extent(axis);
  const Dim is_one = equal(extent, 1);
  if (is_one.is_constant()) return is_one == 1;
  const bool is_batch = !extent.from_data() && extent.typical() == 1;
  const Expansion::Undecided question{&call.node(), &call.graph(), is_one, is_batch, true, axis};
  const auto decision = call.expansion().decision(question);
  if (!decision && (is_batch || call.expansion().can_fork())) throw Expansion::Undecided{question};
  if (!decision) call.expansion().node_with_guess = &call.node();
  const bool drops = decision && decision->then;
  if (decision && decision->is_certain) return drops;
  const std::string reason =
      decision ? decision->reason : "give it axes, or convert for this size with --shape or --dim";
  require(call.graph(), drops ? is_one : negation(is_one),
          "with extent {} on axis {}, Squeeze without axes gives another rank, which cannot run: " +
              escape_braces(reason),
          {extent, axis});
  return drops;
}

Results squeeze_op(const Call& call) {
  const Value x = call.input(0);
  Axes axes = call.integers_or_input("axes", 1).value_or(Axes{});
  if (!axes.empty()) return {squeeze(x, axes)};
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (drops_axis(call, axis)) axes.push_back(axis);
  }
  return {squeeze(x, axes)};
}

Results unsqueeze_op(const Call& call) {
  const std::optional<Axes> axes = call.integers_or_input("axes", 1);
  if (!axes) invalid("it has no axes");
  return {unsqueeze(call.input(0), *axes)};
}

Results transpose_op(const Call& call) {
  Axes permutation = call.integers("perm");
  if (permutation.empty()) {
    permutation.resize(call.input(0).rank());
    std::iota(permutation.rbegin(), permutation.rend(), 0);
  }
  return {transpose(call.input(0), permutation)};
}

Results expand(const Call& call) {
  const Value x = call.input(0);
  return {broadcast_to(x, broadcast_shapes(call.graph(), x.shape(), read_extents(call.input(1))))};
}

/// Until opset 6, Tile took one count and one axis, as tensors of its data's type.
Shape read_repeats(const Call& call) {
  const int rank = call.input(0).rank();
  if (call.opset() >= 6) return read_extents(call.list_input(1, rank));
  Shape repeats(rank, 1);
  repeats[normalise_axis(call.constant_input(2).integers().at(0), rank)] =
      read_extents(cast(call.list_input(1, 1), ElementType::I64))[0];
  return repeats;
}

Results tile(const Call& call) {
  Value x = call.input(0);
  const Shape repeats = read_repeats(call);
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    if (repeats[axis] == 1) continue;
    Shape shape = x.shape();
    shape.insert(shape.begin() + axis, repeats[axis]);
    x = merge_axes(broadcast_to(unsqueeze(x, {axis}), shape), axis, axis + 2);
  }
  return {x};
}

Results concat_op(const Call& call) {
  std::vector<Value> parts = call.inputs();
  const int64_t axis = call.opset() < 4 ? call.integer("axis", 1) : call.integer("axis");
  // PyTorch and ONNX Runtime let an empty tensor stand beside those of any shape.
  const auto is_placeholder = [&](Value part) {
    return part.shape() == Shape{0} || part.extent(axis) == 0;
  };
  if (!std::all_of(parts.begin(), parts.end(), is_placeholder))
    std::erase_if(parts, is_placeholder);
  return {concat(parts, axis)};
}

Results split(const Call& call) {
  const Value x = call.input(0);
  const int64_t axis = call.integer("axis", 0);
  const Dim& extent = x.extent(axis);
  const int parts = call.output_count();
  // At opset 1 the sizes have the data's type.
  const bool has_real_sizes = call.opset() < 2 && call.nonempty_input(1);
  Shape sizes = has_real_sizes ? read_dims(cast(call.list_input(1, parts), ElementType::I64))
                               : call.dims_or_input("split", 1, parts).value_or(Shape{});
  if (const int64_t asked = call.integer("num_outputs", parts); asked != parts) {
    invalid("num_outputs is {}, but the node has {} outputs", asked, parts);
  }
  if (sizes.empty()) {
    const Dim each = call.opset() < 18 ? floor_div(extent, parts) : ceil_div(extent, parts);
    sizes.assign(parts, each);
    if (call.opset() >= 18) sizes.back() = extent - each * (parts - 1);
  }
  if (std::ssize(sizes) != parts) invalid("it has {} sizes for {} outputs", sizes.size(), parts);
  require_equal(call.graph(), std::accumulate(sizes.begin(), sizes.end(), Dim(0)), extent,
                "sum of the parts and the extent to split");
  Results results;
  Dim start = 0;
  for (const Dim& size : sizes) {
    results.emplace_back(slice(x, axis, start, size));
    start += size;
  }
  return results;
}

/// A Slice's start or end as a position from `low` to `high`.
Dim slice_bound(Graph& graph, const Dim& bound, const Dim& extent, const Dim& low,
                const Dim& high) {
  // Exporters say "the end" with any number from tf2onnx's billion up.
  constexpr int64_t kEnd = 1'000'000'000;
  if (bound.is_constant() && (bound.value() >= kEnd || bound.value() <= -kEnd)) {
    const int64_t reach = bound.value() == INT64_MIN ? INT64_MAX : std::abs(bound.value());
    if (!extent.is_constant() || extent.value() < reach) {
      if (reach < INT64_MAX / 2) require(graph, less(extent, reach), "the axis is too long");
      return bound.value() > 0 ? high : low;
    }
  }
  if (at_most(0, bound) || bound == extent) return min(bound, high);
  // Clamped first, since a bound that is read from data may be as large as int64 allows.
  const Dim near = clamp(bound, -extent - 1, extent);
  return clamp(near + less(bound, 0) * extent, low, high);
}

/// How many axes a Slice without `axes` lists, if one of its lists has a fixed length.
std::optional<int64_t> sliced_axis_count(const Call& call) {
  if (!call.optional_input(1)) return std::ssize(call.integers("starts"));
  for (const Value list : {call.input(1), call.input(2), call.nonempty_input(4)}) {
    if (list && is_static(list.shape())) return element_count(list.shape()).value();
  }
  return std::nullopt;
}

/// A list of a length that varies, with an entry for every axis: `whole` for those past its end.
Shape on_all_axes(const Call& call, int index, int64_t whole) {
  const int rank = call.input(0).rank();
  const Value list = cast(call.input(index), ElementType::I64);
  const Dim& listed = list.extent(0);
  require_equal(call.graph(), listed, call.input(1).extent(0), "lengths of its lists");
  require(call.graph(), less_equal(listed, rank), "it slices {} axes of a tensor of rank {}",
          {listed, rank});
  const Value rest = broadcast_to(scalar_like(list, Dim(whole)), {rank});
  return read_dims(slice(concat({list, rest}, 0), 0, 0, rank));
}

Results slice_op(const Call& call) {
  Value x = call.input(0);
  Graph& graph = call.graph();
  Axes axes = call.integers_or_input("axes", 3).value_or(Axes{});
  const std::optional<int64_t> listed = axes.empty() ? sliced_axis_count(call) : std::ssize(axes);
  if (axes.empty()) {
    if (listed > x.rank()) invalid("it slices {} axes of a tensor of rank {}", *listed, x.rank());
    axes.resize(listed.value_or(x.rank()));
    std::iota(axes.begin(), axes.end(), 0);
  }
  const auto read_list = [&](std::string_view name, int index, int64_t whole) {
    if (listed) return call.dims_or_input(name, index, *listed).value_or(Shape{});
    return on_all_axes(call, index, whole);
  };
  const Shape starts = read_list("starts", 1, 0);
  const Shape ends = read_list("ends", 2, INT64_MAX);
  const Shape steps = call.nonempty_input(4) ? read_list("steps", 4, 1) : Shape(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size()) {
    invalid("its starts, ends, axes and steps differ in length");
  }
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim extent = x.extent(axes[i]);
    require(graph, negation(equal(steps[i], 0)), "a step is 0");
    // No axis is this long, so a longer step takes one element just the same.
    constexpr int64_t kLongestStep = int64_t{1} << 40;
    const Dim step = clamp(steps[i], -kLongestStep, kLongestStep);
    const Dim backwards = less(step, 0);
    const Dim start = slice_bound(graph, starts[i], extent, 0, extent - backwards);
    const Dim end = slice_bound(graph, ends[i], extent, -backwards, extent - backwards);
    const Dim count = max(ceil_div(end - start, step), 0);
    x = slice(x, axes[i], start, backwards == 0 ? count : min(count, extent), step);
  }
  return {x};
}

Results gather_op(const Call& call) {
  return {take(call.input(0), call.input(1), call.integer("axis", 0))};
}

constexpr Operator kShapeRows[] = {
    {"Concat", concat_op},
    {"Constant", constant_op},
    {"ConstantOfShape", constant_of_shape},
    {"Expand", expand},
    {"Flatten", flatten},
    {"Gather", gather_op},
    {"Reshape", reshape_op},
    {"Shape", shape_op},
    {"Size", size_op},
    {"Slice", slice_op, "`axes` must be constant."},
    {"Split", split},
    {"Squeeze", squeeze_op,
     "`axes` must be constant. Without them, the [rank may vary](limits.md#ranks-that-vary)."},
    {"Tile", tile},
    {"Transpose", transpose_op},
    {"Unsqueeze", unsqueeze_op, "`axes` must be constant."},
};

}  // namespace

extern const Family kShapeOperators = {"Shapes and views", kShapeRows};

}  // namespace nnplay::converter
