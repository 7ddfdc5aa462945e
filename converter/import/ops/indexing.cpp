// Operators that read or write elements by position, pad, or make tensors out of positions.
#include <cmath>
#include <numeric>

#include "converter/import/expansion/call.h"
#include "converter/ir/builder/box.h"
#include "converter/ir/graph/selection_primitives.h"

namespace nnplay::converter {
namespace {

/// The length to plan for where it depends on data.
constexpr int64_t kTypicalLength = 64;

Axes first_axes(int64_t count) {
  Axes axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

/// A vector, shaped to run along `axis` of a tensor of `rank` that it is broadcast against.
Value laid_along(Value vector, int axis, int rank) {
  return reshape(vector, joined({element_count(vector.shape())}, Shape(rank - axis - 1, 1)));
}

/// Each element's coordinate along `axis` of x, to be broadcast against x.
Value coordinates(Value x, int64_t axis) {
  return laid_along(iota(x.graph(), x.extent(axis)), normalise_axis(axis, x.rank()), x.rank());
}

// ---- Padding ----

enum class PadMode { Constant, Reflect, Edge, Wrap };

/// `count` elements of the endless continuation of x along an axis, from position `first`.
Value border(Value x, int axis, const Dim& first, const Dim& count, PadMode mode) {
  const Dim& extent = x.extent(axis);
  if (count == 0) return slice(x, axis, 0, 0);
  require(x.graph(), either(less(0, extent), equal(count, 0)),
          "axis {} is empty, so it has no elements to pad with", {axis});
  if (mode == PadMode::Edge) {
    Shape shape = x.shape();
    shape[axis] = count;
    const Dim nearest = first == extent ? extent - 1 : 0;
    return broadcast_to(slice(x, axis, nearest, min(extent, 1)), shape);
  }
  // Where these positions are constant and pass over x only once, `take` makes a slice of them.
  const Value positions = iota(x.graph(), count) + first;
  const Value period =
      scalar_like(positions, max(mode == PadMode::Wrap ? extent : 2 * (extent - 1), 1));
  const Value phase = apply(MapOp::Mod, positions, period);
  return take(x, mode == PadMode::Wrap ? phase : min(phase, period - phase), axis);
}

/// Negative amounts crop first, and the borders repeat what is left.
Value pad_with_own_elements(Value x, int axis, const Dim& before, const Dim& after, PadMode mode) {
  const Dim front = max(before, 0);
  const Dim back = max(after, 0);
  x = slice(x, axis, front - before, x.extent(axis) - (front - before) - (back - after));
  return concat(
      {border(x, axis, -front, front, mode), x, border(x, axis, x.extent(axis), back, mode)}, axis);
}

Results pad_op(const Call& call) {
  Value x = call.input(0);
  const auto mode = PadMode(call.choice("mode", {"constant", "reflect", "edge", "wrap"}));
  Axes axes = call.nonempty_input(3) ? call.constant_input(3).integers() : first_axes(x.rank());
  const char* const name = call.has("paddings") ? "paddings" : "pads";  // renamed at opset 2
  const Shape pads = call.dims_or_input(name, 1, 2 * std::ssize(axes)).value_or(Shape{});
  if (pads.empty() && !call.nonempty_input(3)) axes.clear();
  if (pads.size() != 2 * axes.size()) {
    invalid("it has {} pads for {} axes", pads.size(), axes.size());
  }
  const Value fill =
      call.nonempty_input(2) ? call.input(2) : scalar_like(x, double{call.real("value", 0)});
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = normalise_axis(axes[i], x.rank());
    const Dim& before = pads[i];
    const Dim& after = pads[axes.size() + i];
    if (before == 0 && after == 0) continue;
    x = mode == PadMode::Constant ? pad(x, axis, before, after, fill)
                                  : pad_with_own_elements(x, axis, before, after, mode);
  }
  return {x};
}

Results center_crop_pad(const Call& call) {
  Value x = call.input(0);
  const Axes axes = call.has("axes") ? call.integers("axes") : first_axes(x.rank());
  const Shape extents =
      read_dims(call.list_input(1, std::ssize(axes)), {.typical = kTypicalLength});
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim growth = extents[i] - x.extent(axes[i]);
    const Dim before = floor_div(growth + less(growth, 0), 2);
    x = pad(x, axes[i], before, growth - before, scalar_like(x, 0.0));
  }
  return {x};
}

// ---- Gathers and scatters ----

/// What GatherND's or ScatterND's indices stand for.
struct Addressed {
  Indexing indexing;
  /// That of the result, or of the updates.
  Shape shape;
  /// With an axis of 1 for each axis of the data that is taken whole.
  Value indices;
};

Addressed addressed_by(Value data, Value indices, int64_t batch_axes) {
  const int64_t depth = values_of({indices.extent(-1)})[0];
  const int listed = indices.rank() - 1;
  if (batch_axes < 0 || batch_axes > listed || batch_axes + depth > data.rank()) {
    invalid("the indices {} do not fit the data {} with {} batch axes", to_string(indices.shape()),
            to_string(data.shape()), batch_axes);
  }
  Addressed result{.shape = part_of(indices.shape(), 0, listed)};
  for (int axis = 0; axis < listed; ++axis) {
    result.indexing.walked.push_back(axis < batch_axes ? axis : -1);
  }
  Shape index_shape = result.shape;
  for (int axis = static_cast<int>(batch_axes); axis < data.rank(); ++axis) {
    if (axis < batch_axes + depth) {
      result.indexing.indexed.push_back(axis);
    } else {
      result.indexing.walked.push_back(axis);
      result.shape.push_back(data.extent(axis));
      index_shape.emplace_back(1);
    }
  }
  result.indices = reshape(indices, joined(index_shape, {depth}));
  return result;
}

Results gather_elements(const Call& call) {
  return {take_along(call.input(0), call.input(1), call.integer("axis", 0))};
}

Results gather_nd(const Call& call) {
  const Value data = call.input(0);
  const Value indices = call.input(1);
  const int64_t batch_axes = call.integer("batch_dims", 0);
  const Addressed at = addressed_by(data, indices, batch_axes);
  if (at.indexing.indexed.empty()) invalid("the last axis of its indices is empty");
  if (const std::optional<Box> box = batch_axes == 0 ? box_of(indices, data) : std::nullopt) {
    return {reshape(read_box(data, *box), at.shape)};
  }
  return {gather(data, at.indices, at.indexing, at.shape)};
}

/// The reductions of a scatter: ScatterOp's, and then the mean.
int reduction_of(const Call& call) {
  return call.choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
}
constexpr int kMeanReduction = static_cast<int>(ScatterOp::MAX) + 1;

/// The mean of each element and its updates. Integers round down.
Value scatter_mean(Value data, Value indices, Value updates, const Indexing& indexing) {
  const ElementType type = data.element();
  const ElementType wide = is_float(type)             ? ElementType::F64
                           : type == ElementType::U64 ? type
                                                      : ElementType::I64;
  data = cast(data, wide);
  updates = cast(updates, wide);
  const auto sum = [&](Value first, Value others) {
    return scatter(first, indices, others, indexing, ScatterOp::Add);
  };
  const Value one = scalar_like(data, 1.0);
  const Value counts = sum(broadcast_to(one, data.shape()), broadcast_to(one, updates.shape()));
  if (size_of(type) < size_of(wide) && is_float(type))
    return cast(sum(data, updates) / counts, type);

  // The terms are divided first, so that their sum cannot overflow.
  const Value shares = gather(counts, indices, indexing, updates.shape());
  const Value quotients = sum(data / counts, updates / shares);
  if (is_float(type)) return quotients;
  const Value rests = sum(apply(MapOp::Rem, data, counts), apply(MapOp::Rem, updates, shares));
  return cast(quotients + (rests - apply(MapOp::Mod, rests, counts)) / counts, type);
}

Value scatter_by(int reduction, Value data, Value indices, Value updates,
                 const Indexing& indexing) {
  if (reduction == kMeanReduction) return scatter_mean(data, indices, updates, indexing);
  return scatter(data, indices, updates, indexing, ScatterOp(reduction));
}

void require_shape(Value updates, const Shape& shape) {
  if (updates.rank() != std::ssize(shape)) {
    invalid("the updates are {}, but must be {}", to_string(updates.shape()), to_string(shape));
  }
  for (int axis = 0; axis < updates.rank(); ++axis) {
    require_equal(updates.graph(), updates.extent(axis), shape[axis],
                  "extents of the updates and of their place");
  }
}

Results scatter_elements(const Call& call) {
  const Value data = call.input(0);
  const Value indices = call.input(1);
  if (indices.rank() != data.rank()) {
    invalid("the indices have rank {}, but the data has {}", indices.rank(), data.rank());
  }
  require_shape(call.input(2), indices.shape());
  const int axis = normalise_axis(call.integer("axis", 0), data.rank());
  return {scatter_by(reduction_of(call), data, unsqueeze(indices, {-1}), call.input(2),
                     along_axis(data.rank(), axis))};
}

Results scatter_nd(const Call& call) {
  const Value data = call.input(0);
  const Value updates = call.input(2);
  const int reduction = reduction_of(call);
  const Addressed at = addressed_by(data, call.input(1), 0);
  require_shape(updates, at.shape);
  if (ScatterOp(reduction) == ScatterOp::Replace && updates.element() == data.element() &&
      !is_much_written(data)) {
    if (const auto box = box_of(call.input(1), data)) return {write_box(data, *box, updates)};
  }
  return {scatter_by(reduction, data, at.indices, updates, at.indexing)};
}

Results tensor_scatter(const Call& call) {
  const Value cache = call.input(0);
  const Value update = call.input(1);
  const int axis = normalise_axis(call.integer("axis", -2), cache.rank());
  const bool circular = call.choice("mode", {"linear", "circular"}) == 1;
  if (axis == 0) invalid("its axis is the batch axis");
  Shape shape = cache.shape();
  shape[axis] = update.extent(axis);
  require_shape(update, shape);

  Value positions = coordinates(update, axis);
  if (const Value starts = call.optional_input(2)) {
    positions = positions + laid_along(starts, 0, cache.rank());
  }
  if (circular) {
    positions = apply(MapOp::Mod, positions, scalar_like(positions, max(cache.extent(axis), 1)));
  }
  return {scatter(cache, unsqueeze(positions, {-1}), update, along_axis(cache.rank(), axis),
                  ScatterOp::Replace)};
}

Results reverse_sequence(const Call& call) {
  const Value x = call.input(0);
  const int time = normalise_axis(call.integer("time_axis", 0), x.rank());
  const int batch = normalise_axis(call.integer("batch_axis", 1), x.rank());
  if (time == batch) invalid("its time and batch axes are the same");
  const Value lengths = laid_along(reshape(call.input(1), {x.extent(batch)}), batch, x.rank());
  const Value now = coordinates(x, time);
  const Value source = select(less(now, lengths), lengths - 1.0 - now, now);
  return {gather(x, unsqueeze(source, {-1}), along_axis(x.rank(), time), x.shape())};
}

// ---- Tensors made of positions ----

/// A scalar as a Dim, if it is known to be a whole number. Exporters cast sizes to float.
std::optional<Dim> whole_number(Value x) {
  const auto* function = x.made_by<Elementwise>();
  if (is_float(x.element()) && function && function->op == MapOp::Cast) x = x.node->input(0);
  if (const auto known = known_dims(x)) return known->front();
  const std::optional<double> value = uniform_value(x);
  if (!value || *value != std::floor(*value) || std::abs(*value) > INT32_MAX) return std::nullopt;
  return static_cast<int64_t>(*value);
}

Dim range_length(Value start, Value limit, Value delta) {
  std::optional<Dim> from = whole_number(start);
  std::optional<Dim> to = whole_number(limit);
  std::optional<Dim> step = whole_number(delta);
  if (is_integer(start.element())) {
    from = read_dims(start, {.typical = 0})[0];
    to = read_dims(limit, {.typical = kTypicalLength})[0];
    step = read_dims(delta)[0];
  }
  if (from && to && step) {
    require(start.graph(), negation(equal(*step, 0)), "its delta is 0");
    return max(ceil_div(*to - *from, *step), 0);
  }
  const Dim moves = read_dims(not_equal(delta, 0.0), {.name = "delta != 0", .min = 0, .max = 1})[0];
  require(start.graph(), moves, "its delta is 0");
  const Value steps = cast(limit - start, ElementType::F64) / cast(delta, ElementType::F64);
  return read_dims(max(cast(apply(MapOp::Ceil, steps), ElementType::I64), 0.0),
                   {.name = "the length of a range", .min = 0, .typical = kTypicalLength})[0];
}

Results range(const Call& call) {
  call.ignore({"stash_type"});  // 16-bit floats are computed in float32 in any case
  const Value start = reshape(call.input(0), {});
  // com.microsoft's Range may leave it out.
  const Value delta = call.optional_input(2) ? reshape(call.input(2), {}) : scalar_like(start, 1.0);
  const Dim length = range_length(start, reshape(call.input(1), {}), delta);
  Value y = iota(call.graph(), length, start.element());
  if (uniform_value(delta) != 1.0) y = y * delta;
  return {uniform_value(start) == 0.0 ? y : y + start};
}

Results one_hot(const Call& call) {
  Value indices = cast(call.input(0), ElementType::I64);
  const Value given_depth = reshape(call.input(1), {});
  const Dim depth = read_dims(cast(given_depth, ElementType::I64), {.typical = kTypicalLength})[0];
  require(call.graph(), less_equal(0, depth), "the depth {} is negative", {depth});
  if (call.opset() >= 11) indices = select(less(indices, 0.0), indices + depth, indices);

  const int rank = indices.rank() + 1;
  const int axis = normalise_axis(call.integer("axis", -1), rank);
  const Value classes = laid_along(iota(call.graph(), max(depth, 0)), axis, rank);
  const Value values = reshape(call.input(2), {2});
  const Value hot = equal(unsqueeze(indices, {axis}), classes);
  return {Operand(select(hot, pick(values, 0, 1), pick(values, 0, 0)), call.operand(2).declared)};
}

/// For each row of the matrices in x, the column at which diagonal `k` crosses it.
Value diagonal_columns(Value x, Value k) {
  // Any diagonal further out misses the matrix just the same, and the sum cannot overflow.
  return coordinates(x, -2) + min(k, x.extent(-1));
}

Results eye_like(const Call& call) {
  const Value x = call.input(0);
  if (x.rank() != 2) invalid("its input {} is not a matrix", to_string(x.shape()));
  const Value k = dims(call.graph(), {call.integer("k", 0)});
  const ElementType type = call.element_type("dtype", call.operand(0).declared);
  const Value ones = equal(diagonal_columns(x, k), coordinates(x, -1));
  return {Operand(cast(ones, computed_type(type)), type)};
}

Results trilu(const Call& call) {
  const Value x = call.input(0);
  const Value k = call.nonempty_input(1) ? call.input(1) : dims(call.graph(), {0});
  const Value diagonal = diagonal_columns(x, reshape(k, {}));
  const Value columns = coordinates(x, -1);
  const Value kept =
      call.flag("upper", true) ? less_equal(diagonal, columns) : less_equal(columns, diagonal);
  return {select(kept, x, scalar_like(x, 0.0))};
}

// ---- Blocks of pixels ----

int64_t block_size(const Call& call) {
  const int64_t size = call.integer("blocksize");
  if (size < 1 || size > INT32_MAX) invalid("the block size cannot be {}", size);
  if (call.input(0).rank() != 4) {
    invalid("its input {} is not [n, c, h, w]", to_string(call.input(0).shape()));
  }
  return size;
}

Dim whole_blocks(Value x, int axis, int64_t size) {
  const Dim& extent = x.extent(axis);
  require(x.graph(), equal(floor_mod(extent, size), 0),
          "axis {} has extent {}, which is not a multiple of {}", {axis, extent, size});
  return floor_div(extent, size);
}

Results depth_to_space(const Call& call) {
  const Value x = call.input(0);
  const int64_t size = block_size(call);
  const Dim channels = whole_blocks(x, 1, size * size);
  const Value blocks =
      call.choice("mode", {"DCR", "CRD"}) == 0
          ? transpose(split_axis(x, 1, {size, size, channels}), {0, 3, 4, 1, 5, 2})
          : transpose(split_axis(x, 1, {channels, size, size}), {0, 1, 4, 2, 5, 3});
  return {reshape(blocks, {x.extent(0), channels, x.extent(2) * size, x.extent(3) * size})};
}

Results space_to_depth(const Call& call) {
  Value x = call.input(0);
  const int64_t size = block_size(call);
  for (const int axis : {3, 2}) {
    const Dim count = whole_blocks(x, axis, size);
    // As a slice, the extent is known to be a multiple from here on, and the split is a view.
    x = split_axis(slice(x, axis, 0, count * size), axis, {count, size});
  }
  const bool depth_last = call.choice("mode", {"DCR", "CRD"}) == 0;
  return {
      merge_axes(transpose(x, depth_last ? Axes{0, 3, 5, 1, 2, 4} : Axes{0, 1, 3, 5, 2, 4}), 1, 4)};
}

// ---- Bits ----

/// `x` in its declared type. Widening a signalling NaN changes its bits, so that is undone.
Value as_stored(const Operand& x) {
  const auto* function = x.value.made_by<Elementwise>();
  const bool is_widened =
      function && function->op == MapOp::Cast && x.value.node->input(0).element() == x.declared;
  return is_widened ? x.value.node->input(0) : cast(x.value, x.declared);
}

Results bit_cast(const Call& call) {
  const ElementType from = call.operand(0).declared;
  const ElementType to = call.element_type("to");
  const Value x = as_stored({call.input(0), from});
  if (size_of(from) != size_of(to)) invalid("{} and {} differ in size", name_of(from), name_of(to));
  // Integers wrap, so between them a cast keeps the bits.
  if (from == to || (!is_float(from) && !is_float(to))) return {converted(x, to)};
  return {widened(add_primitive(Reinterpret{}, {x}, {to, x.shape()}))};
}

constexpr Operator kIndexingRows[] = {
    {"BitCast", bit_cast, "Any byte but 0 becomes true."},
    {"CenterCropPad", center_crop_pad},
    {"DepthToSpace", depth_to_space},
    {"EyeLike", eye_like},
    {"GatherElements", gather_elements},
    {"GatherND", gather_nd, "The last extent of `indices` must be fixed."},
    {"OneHot", one_hot},
    {"Pad", pad_op, "`axes` must be constant. Negative pads crop before the others are filled."},
    {"Range", range},
    {"ReverseSequence", reverse_sequence},
    {"Scatter", scatter_elements},
    {"ScatterElements", scatter_elements},
    {"ScatterND", scatter_nd, "The last extent of `indices` must be fixed."},
    {"SpaceToDepth", space_to_depth},
    {"TensorScatter", tensor_scatter},
    {"Trilu", trilu},
};

}  // namespace

extern const Family kIndexingOperators = {"Indexing and padding", kIndexingRows};

}  // namespace nnplay::converter
