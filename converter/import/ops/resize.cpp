// Resize. Each axis gets a vector that says where in the input its outputs lie. Nearest mode
// gathers by it, or just broadcasts; the other modes make tables of taps from it.
#include "converter/import/ops/resize.h"

#include <map>

#include "converter/import/ops/resize_axes.h"
#include "converter/ir/builder/signal.h"

namespace nnplay::converter {
namespace {

enum class Coordinates {
  HalfPixel,
  Symmetric,
  PyTorch,
  AlignCorners,
  Asymmetric,
  TensorFlow,
  Crop
};
/// `Early` is from before there was a choice: down when enlarging, and up when shrinking.
enum class Rounding { HalfDown, HalfUp, Floor, Ceil, Early };

struct Mode {
  Interpolation interpolation;
  Coordinates coordinates = Coordinates::Asymmetric;
  Rounding rounding = Rounding::Early;
  bool antialias = false;
  bool exclude_outside = false;
  /// The starts and then the ends, for Crop.
  Value region;
  /// What is read outside the input, for Crop.
  float extrapolation = 0;

  bool is_nearest() const { return interpolation.filter == Filter::Nearest; }
  bool centres_pixels() const { return coordinates <= Coordinates::PyTorch; }
};

Mode read_mode(const Call& call) {
  Mode mode;
  mode.interpolation.filter =
      call.text("mode", "") == "bilinear"
          ? Filter::Linear
          : static_cast<Filter>(call.choice("mode", {"nearest", "linear", "cubic"}));
  if (is_early_resize(call)) return mode;
  mode.interpolation.cubic_slope = call.real("cubic_coeff_a", -0.75F);
  mode.coordinates = static_cast<Coordinates>(
      call.choice("coordinate_transformation_mode",
                  {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                   "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}));
  mode.rounding = static_cast<Rounding>(
      call.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}));
  mode.antialias = call.flag("antialias");
  mode.exclude_outside = call.flag("exclude_outside");
  mode.extrapolation = call.real("extrapolation_value", 0);
  const Value region = call.nonempty_input(1);
  if (mode.coordinates == Coordinates::Crop) mode.region = region;
  if (mode.region && mode.region.rank() != 1) invalid("the region must be a vector");
  return mode;
}

/// The start (0) or the end (1) of the region, as a fraction of the axis.
Value region_edge(const Mode& mode, const ResizedAxis& axis, int edge, Value like) {
  if (!mode.region) return scalar_like(like, static_cast<double>(edge));
  return cast(element_of(mode.region, edge * axis.entries + axis.entry), like.element());
}

/// The n for which the axis is only each element n times over, if that is certain.
std::optional<int64_t> repetitions(const Mode& mode, const ResizedAxis& axis) {
  const std::optional<Dim> factor = exact_div(axis.output, axis.input);
  if (!factor || !factor->is_constant() || !axis.is_exact()) return std::nullopt;
  for (int edge = 0; mode.region && edge < 2; ++edge) {
    if (uniform_value(region_edge(mode, axis, edge, mode.region)) != edge) return std::nullopt;
  }
  if (*factor == 1) return 1;
  const bool shifted = mode.coordinates == Coordinates::TensorFlow;
  const bool floors = mode.rounding == Rounding::Floor || mode.rounding == Rounding::Early;
  const bool repeats = mode.centres_pixels()
                           ? mode.rounding <= Rounding::HalfUp
                           : floors && (shifted || mode.coordinates == Coordinates::Asymmetric);
  return mode.is_nearest() && repeats ? std::optional(factor->value()) : std::nullopt;
}

Value scale_of(const ResizedAxis& axis, Value like) {
  return axis.scale ? cast(axis.scale, like.element())
                    : scalar_like(like, axis.stretched) / axis.unit;
}

/// Where each output lies in the input.
Value source_positions(Graph& graph, const Mode& mode, const ResizedAxis& axis) {
  // A float32 scale stands for a number near it, such as 0.6, and only float32's own rounding makes
  // 3 / 0.6 the 5 that was meant. That matters where a position is rounded.
  const ElementType type = axis.scale && mode.is_nearest() ? ElementType::F32 : ElementType::F64;
  const Value output = iota(graph, axis.output, type);
  const auto unscaled = [&](Value at) {
    return axis.scale ? at / scale_of(axis, at) : at * axis.unit / axis.stretched;
  };
  const auto number = [&](const Dim& value) { return scalar_like(output, value); };
  // The output's length before it was made whole.
  const auto length = [&] {
    return axis.scale ? cast(axis.scale * axis.input, type)
                      : number(axis.input * axis.stretched) / axis.unit;
  };
  const auto unless_single = [&](Value positions, Value single) {
    if (axis.output.min() > 1) return positions;
    return select(less(1.0, number(axis.output)), positions, single);
  };

  switch (mode.coordinates) {
    case Coordinates::HalfPixel: return unscaled(output + 0.5) - 0.5;
    case Coordinates::Symmetric:
      return (1.0 - number(axis.output) / length()) * axis.input / 2.0 + unscaled(output + 0.5) -
             0.5;
    case Coordinates::PyTorch: return unless_single(unscaled(output + 0.5) - 0.5, number(0));
    case Coordinates::AlignCorners:
      return unless_single(output * (axis.input - 1) / (axis.output - 1), number(0));
    case Coordinates::Asymmetric: return unscaled(output);
    case Coordinates::TensorFlow: return unscaled(output + 0.5);
    case Coordinates::Crop: break;
  }
  const Value start = region_edge(mode, axis, 0, output) * (axis.input - 1);
  const Value width = region_edge(mode, axis, 1, output) * (axis.input - 1) - start;
  return start + unless_single(output * width / (axis.output - 1), width / 2.0);
}

Value nearest_indices(const Mode& mode, const ResizedAxis& axis, Value positions) {
  const auto down = [](Value at) { return apply(MapOp::Floor, at); };
  const auto up = [](Value at) { return apply(MapOp::Ceil, at); };
  Value whole;
  switch (mode.rounding) {
    case Rounding::HalfDown: whole = up(positions - 0.5); break;
    case Rounding::HalfUp: whole = down(positions + 0.5); break;
    case Rounding::Floor: whole = down(positions); break;
    case Rounding::Ceil: whole = up(positions); break;
    case Rounding::Early:
      whole = select(less(scale_of(axis, positions), 1.0), up(positions), down(positions));
  }
  return cast(clamped(whole, axis.input), ElementType::I64);
}

/// The taps that only fill the table, if there can be any: an antialiasing table is as wide as its
/// widest window, and an axis whose size is given at run time may turn out not to be resized.
Value idle_taps(const Mode& mode, const ResizedAxis& axis, Value weights) {
  if (mode.antialias) return equal(weights, 0.0);
  const Dim unchanged = equal(axis.output, axis.input);
  if (unchanged == 0 || is_constant(axis.scale)) return {};
  return both(equal(weights, 0.0), cast(scalar_like(weights, unchanged), ElementType::Bool));
}

Taps interpolating_taps(const Mode& mode, const ResizedAxis& axis, Value positions) {
  Interpolation interpolation = mode.interpolation;
  if (mode.antialias) {
    const int64_t radius = interpolation.radius();
    interpolation.squeeze = min(scale_of(axis, positions), 1.0);
    interpolation.reach = max(ceil_div(radius * axis.unit, axis.stretched), radius);
  }
  auto [indices, weights] = taps_around(unsqueeze(positions, {0}), interpolation);
  if (mode.exclude_outside)
    weights = weights * cast(is_inside(indices, axis.input), weights.element());
  if (mode.exclude_outside || mode.antialias) {
    const Value total = reduce(ReduceOp::Sum, weights, {0});
    weights = weights / (total + cast(equal(total, 0.0), total.element()));
  }
  if (const Value idle = idle_taps(mode, axis, weights)) {
    // They read the nearest pixel, on which the output depends in any case.
    indices = select(idle, apply(MapOp::Round, positions), indices);
    weights = select(idle, scalar_like(weights, kIdleWeight), weights);
  }
  return {clamped(indices, axis.input), weights};
}

/// Each element `counts[axis]` times along each axis, in one copy.
Value repeated(Value x, const std::vector<int64_t>& counts) {
  Shape with_unit_axes;
  Shape stretched;
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    with_unit_axes.push_back(x.extent(axis));
    stretched.push_back(x.extent(axis));
    shape.push_back(x.extent(axis) * counts[axis]);
    if (counts[axis] == 1) continue;
    with_unit_axes.emplace_back(1);
    stretched.emplace_back(counts[axis]);
  }
  return reshape(broadcast_to(reshape(x, with_unit_axes), stretched), shape);
}

struct AxisTaps {
  int axis = -1;
  Taps taps;
};

/// Resamples one or two axes of any tensor, by way of an image [others, channels, rows, columns].
Value resample_axes(Value x, const AxisTaps& rows, const AxisTaps& columns) {
  const auto is_free = [&](int axis) {
    return axis < x.rank() && axis != rows.axis && axis != columns.axis;
  };
  const int channels = is_free(1) ? 1 : is_free(x.rank() - 1) ? x.rank() - 1 : -1;
  Axes order;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (is_free(axis) && axis != channels) order.push_back(axis);
  }
  const size_t others = order.size();
  Shape image = {1};
  for (const int axis : {channels, rows.axis, columns.axis}) {
    if (axis >= 0) order.push_back(axis);
    image.push_back(axis >= 0 ? x.extent(axis) : 1);
  }
  const Value ordered = transpose(x, order);
  image[0] = element_count(part_of(ordered.shape(), 0, others));
  const Value y = resample(reshape(ordered, image), rows.taps, columns.taps);

  Shape shape = ordered.shape();
  shape.back() = y.extent(3);
  if (rows.axis >= 0) shape.end()[-2] = y.extent(2);
  Axes back(order.size());
  for (int i = 0; i < std::ssize(order); ++i) back[order[i]] = i;
  return transpose(reshape(y, shape), back);
}

/// Integers are interpolated as floats that hold them, then rounded and saturated.
Value interpolated(Value x, std::vector<AxisTaps> axes) {
  if (axes.empty()) return x;
  Value y = x;
  if (!is_float(x.element()))
    y = cast(x, size_of(x.element()) <= 2 ? ElementType::F32 : ElementType::F64);
  for (int last = static_cast<int>(axes.size()) - 1; last >= 0; last -= 2) {
    y = resample_axes(y, last > 0 ? axes[last - 1] : AxisTaps{}, axes[last]);
  }
  if (is_float(x.element())) return y;
  y = max(apply(MapOp::Round, y), cast(lowest_like(x), y.element()));
  return cast(min(y, cast(highest_like(x), y.element())), x.element());
}

}  // namespace

Results resize(const Call& call) {
  const Mode mode = read_mode(call);
  Value x = call.input(0);
  std::vector<int64_t> counts(x.rank(), 1);
  std::vector<AxisTaps> tables;
  // An inner axis moves single elements, so it is taken while the tensor is smallest.
  std::map<int, std::pair<int, Value>> picks;
  Value inside;
  for (const ResizedAxis& axis : read_resized_axes(call)) {
    if (const std::optional<int64_t> count = repetitions(mode, axis)) {
      counts[axis.axis] = *count;
      continue;
    }
    const Value positions = source_positions(call.graph(), mode, axis);
    if (mode.is_nearest()) {
      const bool grows = axis.output.typical() > axis.input.typical();
      picks.emplace(grows ? kMaxRank - axis.axis : axis.axis - kMaxRank,
                    std::pair(axis.axis, nearest_indices(mode, axis, positions)));
    } else {
      tables.push_back({axis.axis, interpolating_taps(mode, axis, positions)});
    }
    if (mode.region) {
      const Shape along = joined({axis.output}, Shape(x.rank() - 1 - axis.axis, 1));
      const Value here = reshape(is_inside(positions, axis.input), along);
      inside = inside ? both(inside, here) : here;
    }
  }
  for (const auto& [turn, pick] : picks) x = take(x, pick.second, pick.first);
  const Value y = repeated(interpolated(x, tables), counts);
  return {inside ? select(inside, y, scalar_like(y, mode.extrapolation)) : y};
}

}  // namespace nnplay::converter
