// The builder's interpolation: tables of taps, and the weighted sums that use them.
#include "converter/ir/builder/signal.h"
#include "converter/ir/graph/signal_primitives.h"

namespace nnplay::converter {
namespace {

Value cubic_weights(Value distance, double slope) {
  const Value d = min(distance, 2.0);
  const Value near = (d * (slope + 2) - (slope + 3)) * d * d + 1.0;
  const Value far = (((d - 5.0) * d + 8.0) * d - 4.0) * slope;
  return select(less_equal(d, 1.0), near, far);
}

/// Resamples one axis of x [b, c, h, w] with no step of its own.
Value resample_by_gather(Value x, int axis, const Taps& taps, bool maximum) {
  // Positions are [taps, b, c, h, w], and the tables vary along b and `axis`.
  const Axes unit_axes = {2, axis == 2 ? 4 : 3};
  Shape shape = joined({taps.indices.extent(0)}, x.shape());
  shape[1 + axis] = taps.indices.extent(2);
  Indexing indexing = along_axis(x.rank(), axis);
  indexing.walked.insert(indexing.walked.begin(), -1);
  // Gather would count a negative index from the end.
  Value indices = cast(taps.indices, ElementType::I64);
  indices = select(less(indices, 0.0), scalar_like(indices, x.extent(axis)), indices);
  const Value pixels = gather(x, unsqueeze(unsqueeze(indices, unit_axes), {-1}), indexing, shape);
  const Value weights = unsqueeze(cast(taps.weights, x.element()), unit_axes);
  // A tap of no weight adds nothing, even where it reads a NaN.
  const Value terms = select(equal(weights, 0.0), scalar_like(x, 0.0), pixels * weights);
  return reduce(maximum ? ReduceOp::Max : ReduceOp::Sum, terms, {0}, false);
}

Value resample_by_step(Value x, const Taps& rows, const Taps& columns, bool maximum) {
  require(x.graph(), less_equal(max(x.extent(2), x.extent(3)), INT32_MAX),
          "{} by {} pixels are too many to resample", {x.extent(2), x.extent(3)});
  std::vector<Value> inputs = {x};
  for (const Taps& taps : {columns, rows}) {
    inputs.push_back(taps.indices ? cast(taps.indices, ElementType::I32) : Value{});
    inputs.push_back(taps.indices ? cast(taps.weights, ElementType::F32) : Value{});
  }
  const Dim height = rows.indices ? rows.indices.extent(2) : 1;
  return add_primitive(
      Resample{maximum}, inputs,
      {ElementType::F32, {x.extent(0), x.extent(1), height, columns.indices.extent(2)}});
}

}  // namespace

Value leading_iota(Graph& graph, const Dim& count, int rank, ElementType type) {
  return reshape(iota(graph, count, type), joined({count}, Shape(rank - 1, 1)));
}

Taps taps_around(Value positions, const Interpolation& interpolation) {
  const Value centres = unsqueeze(positions, {0});
  if (interpolation.filter == Filter::Nearest) {
    return {apply(MapOp::Round, centres), broadcast_to(scalar_like(centres, 1.0), centres.shape())};
  }
  const Dim reach = interpolation.squeeze ? interpolation.reach : interpolation.radius();
  const Value offsets =
      leading_iota(positions.graph(), 2 * reach, centres.rank(), positions.element()) - (reach - 1);
  const Value indices = apply(MapOp::Floor, centres) + offsets;
  Value distance = apply(MapOp::Abs, indices - centres);
  if (interpolation.squeeze) distance = distance * interpolation.squeeze;
  return {indices, interpolation.filter == Filter::Cubic
                       ? cubic_weights(distance, interpolation.cubic_slope)
                       : max(1.0 - distance, 0.0)};
}

Value is_inside(Value positions, const Dim& extent) {
  return both(less_equal(0.0, positions), less_equal(positions, extent - 1));
}

Value clamped(Value positions, const Dim& extent) { return min(max(positions, 0.0), extent - 1); }

Value resample(Value x, const Taps& rows, const Taps& columns, bool maximum) {
  if (!is_float(x.element())) invalid("{} cannot be interpolated", to_string(x.type()));
  if (x.element() != ElementType::F32) {
    if (rows.indices) x = resample_by_gather(x, 2, rows, maximum);
    return resample_by_gather(x, 3, columns, maximum);
  }
  return resample_by_step(x, rows, columns, maximum);
}

Value resample_bytes(Value x, const Taps& rows, const Taps& columns) {
  return resample_by_step(x, rows, columns, false);
}

Value sample_points(Value x, const std::vector<Taps>& axes, bool zero_outside) {
  // Each combination of the axes' taps is one tap on the flattened image.
  Value indices;
  Value weights;
  Value inside;
  const auto combine = [](Value outer, MapOp op, Value inner) {
    if (!outer) return inner;
    return apply(op, unsqueeze(outer, {-3}), inner);
  };
  for (int axis = 0; axis < std::ssize(axes); ++axis) {
    const Dim& extent = x.extent(2 + axis);
    indices = combine(indices ? indices * extent : indices, MapOp::Add,
                      cast(axes[axis].indices, ElementType::I32));
    weights = combine(weights, MapOp::Mul, axes[axis].weights);
    if (zero_outside) inside = combine(inside, MapOp::And, is_inside(axes[axis].indices, extent));
  }
  Value pixels = merge_axes(x, 2, x.rank());
  if (zero_outside) {
    // A pixel of zeros, since a weight of zero would make NaN of an infinity at the edge.
    indices = select(inside, indices, scalar_like(indices, pixels.extent(2)));
    weights = select(inside, weights, scalar_like(weights, 0.0));
    pixels = pad(pixels, 2, 0, 1, scalar_like(x, 0.0));
  }
  const int tap_axes = indices.rank() - 2;
  const Taps taps = {merge_axes(indices, 0, tap_axes), merge_axes(weights, 0, tap_axes)};
  return squeeze(resample(unsqueeze(pixels, {2}), {}, taps), {2});
}

}  // namespace nnplay::converter
