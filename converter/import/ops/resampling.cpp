// Operators that read an image between its pixels: at the points of a grid, or over regions.
#include "converter/import/ops/resampling.h"

#include "converter/import/ops/resize.h"
#include "converter/ir/builder/signal.h"

namespace nnplay::converter {
namespace {

/// A number of taps that depends on the regions is planned for as this.
constexpr int64_t kTypicalTaps = 2;

/// Whole positions, mirrored back onto the axis about its outer pixels' centres or their edges.
Value reflected(Value indices, const Dim& extent, bool about_centres) {
  const Dim period = about_centres ? max(2 * extent - 2, 1) : 2 * extent;
  const Value turn = apply(MapOp::Mod, indices, scalar_like(indices, period));
  return min(turn, scalar_like(turn, about_centres ? period : period - 1) - turn);
}

Results grid_sample(const Call& call) {
  const Value x = call.input(0);
  const Value grid = call.input(1);
  const int axes = x.rank() - 2;
  if (axes < 1 || grid.rank() != x.rank()) {
    invalid("the grid {} does not fit the input {}", to_string(grid.shape()), to_string(x.shape()));
  }
  const Dim batch = require_equal(call.graph(), x.extent(0), grid.extent(0), "batch sizes");
  require_equal(call.graph(), grid.extent(-1), axes, "numbers of coordinates and of axes");
  constexpr Filter kFilters[] = {Filter::Linear, Filter::Nearest, Filter::Cubic, Filter::Linear,
                                 Filter::Cubic};
  const Filter filter =
      kFilters[call.choice("mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"})];
  enum { kZeros, kBorder, kReflection };
  const int padding = call.choice("padding_mode", {"zeros", "border", "reflection"});
  const bool corners = call.flag("align_corners");

  const Value points = merge_axes(grid, 1, grid.rank() - 1);
  std::vector<Taps> tables;
  for (int axis = 0; axis < axes; ++axis) {
    const Dim& extent = x.extent(2 + axis);
    // A point lists its coordinates from the last axis to the first.
    const Value unit = pick(points, 2, axes - 1 - axis) + 1.0;
    Value positions = corners ? unit * 0.5 * (extent - 1) : (unit * extent - 1.0) * 0.5;
    // From one pixel out every tap is on the border, and further out precision would be lost.
    if (padding == kBorder) positions = min(max(positions, -1.0), extent);
    Taps taps = taps_around(positions, {.filter = filter});
    if (padding == kBorder) taps.indices = clamped(taps.indices, extent);
    if (padding == kReflection) taps.indices = reflected(taps.indices, extent, corners);
    tables.push_back(taps);
  }
  const Value image = is_float(x.element()) ? x : cast(x, ElementType::F64);
  const Value y = cast(sample_points(image, tables, padding == kZeros), x.element());
  return {reshape(y, joined({batch, x.extent(1)}, part_of(grid.shape(), 1, grid.rank() - 1)))};
}

Results affine_grid(const Call& call) {
  const Value theta = call.input(0);
  const bool theta_tells = theta.rank() == 3 && theta.extent(1).is_constant();
  const std::vector<Dim> size =
      read_dims(theta_tells ? call.list_input(1, theta.extent(1).value() + 2) : call.input(1));
  const int axes = static_cast<int>(size.size()) - 2;
  if (axes < 1 || theta.rank() != 3) {
    invalid("theta {} does not fit a size of {} entries", to_string(theta.shape()), size.size());
  }
  require_equal(call.graph(), theta.extent(0), size[0], "batch sizes");
  require_equal(call.graph(), theta.extent(1), axes, "numbers of theta's rows and of axes");
  require_equal(call.graph(), theta.extent(2), axes + 1, "numbers of theta's columns and of terms");
  // The coordinates are worked out as planes, and then interleaved.
  const auto column = [&](int index) {
    return reshape(pick(theta, 2, index), joined({theta.extent(0), axes}, Shape(axes, 1)));
  };
  Value grid = column(axes);
  for (int axis = 0; axis < axes; ++axis) {
    require(call.graph(), less_equal(0, size[2 + axis]), "a size is {}", {size[2 + axis]});
    const Dim extent = max(size[2 + axis], 0);
    const Value twice = leading_iota(call.graph(), extent, axes - axis, theta.element()) * 2.0;
    const Value unit =
        call.flag("align_corners") ? twice / max(extent - 1, 1) : (twice + 1.0) / extent;
    grid = grid + (unit - 1.0) * column(axes - 1 - axis);
  }
  return {move_axis(grid, 1, -1)};
}

/// Column `index` of the regions, as [regions, 1].
Value region_column(const Call& call, int index, int columns) {
  const Value regions = call.input(1);
  if (call.input(0).rank() != 4 || regions.rank() != 2) {
    invalid("it needs images [n, c, h, w] and a matrix of regions, but has {} and {}",
            to_string(call.input(0).shape()), to_string(regions.shape()));
  }
  require_equal(call.graph(), regions.extent(1), columns,
                "numbers of coordinates given and needed");
  return slice(regions, 1, index, 1);
}

/// The largest of some counts, and at least 1, read at run time.
Dim most_of(Value counts) {
  const Value most = cast(reduce(ReduceOp::Max, counts, {0, 1}), ElementType::I32);
  return read_dims(
      max(most, 1.0),
      {.name = "a region's samples", .min = 1, .max = INT32_MAX, .typical = kTypicalTaps})[0];
}

/// The bins of all the regions, along one axis.
struct Bins {
  Taps taps;
  /// [regions, bins]: whether a bin has any of the image in it.
  Value filled;
};

/// Resamples each region from its own image, and gives `fill` for an empty bin. The batch is taken
/// as one tall image.
Value resample_regions(Value x, Value images, Bins rows, const Bins& columns, bool maximum,
                       double fill = 0) {
  const Dim regions = columns.taps.indices.extent(1);
  // A number out of range stays out of range, for the step to report, but cannot overflow.
  const Value image =
      min(max(cast(reshape(images, {regions, 1}), ElementType::I64), -1.0), x.extent(0));
  rows.taps.indices = cast(rows.taps.indices, ElementType::I64) + image * x.extent(2);
  const Value tall = merge_axes(swap_axes(x, 0, 1), 1, 3);
  const Value y = resample(broadcast_to(tall, joined({regions}, tall.shape())), rows.taps,
                           columns.taps, maximum);
  const Value filled = both(unsqueeze(rows.filled, {1, 3}), unsqueeze(columns.filled, {1, 2}));
  return select(filled, y, scalar_like(y, fill));
}

/// RoiAlign's bins along axis 0 (x) or 1 (y). A region that has fewer samples than another repeats
/// its last, which changes no maximum and has no weight in a mean.
Bins aligned_bins(const Call& call, int axis, bool maximum) {
  const bool half_pixel =
      call.opset() >= 16 &&
      call.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == 0;
  const auto edge = [&](int index) {
    return region_column(call, index, 4) * call.real("spatial_scale", 1) - (half_pixel ? 0.5 : 0);
  };
  const Value start = edge(axis);
  const Value width = edge(2 + axis) - start;
  const ElementType type = start.element();
  const int64_t bins = call.integer(axis == 0 ? "output_width" : "output_height", 1);
  if (bins < 1) invalid("the output cannot have an extent of {}", bins);
  const Value bin = (half_pixel ? width : max(width, 1.0)) / Dim(bins);
  const int64_t ratio = call.integer("sampling_ratio", 0);
  if (ratio > INT32_MAX) invalid("sampling_ratio cannot be {}", ratio);
  const Value count = ratio > 0 ? scalar_like(bin, Dim(ratio)) : apply(MapOp::Ceil, bin);

  const Value sample = leading_iota(call.graph(), ratio > 0 ? ratio : most_of(count), 3, type);
  const Value divisor = max(count, 1.0);
  const Value positions = start + iota(call.graph(), bins, type) * bin +
                          (min(sample, divisor - 1.0) + 0.5) * bin / divisor;
  const Dim extent = call.input(0).extent(3 - axis);
  const Value counts = both(is_inside(positions + 1.0, extent + 2), less(0.0, count));
  const Taps taps = taps_around(clamped(positions, extent), {});
  Value weights = taps.weights;
  if (!maximum) weights = select(less(sample, count), weights / divisor, weights * kIdleWeight);
  weights = select(counts, weights, scalar_like(bin, 0.0));
  return {{merge_axes(clamped(taps.indices, extent), 0, 2), merge_axes(weights, 0, 2)},
          reduce(ReduceOp::Max, counts, {0}, false)};
}

Results roi_align(const Call& call) {
  // ONNX's maximum is over the four weighted corners of each sample, and not over their sums.
  const bool maximum = call.choice("mode", {"avg", "max"}) == 1;
  const Bins columns = aligned_bins(call, 0, maximum);
  return {resample_regions(call.input(0), call.input(2), aligned_bins(call, 1, maximum), columns,
                           maximum)};
}

/// MaxRoiPool's bins along axis 0 (x) or 1 (y): each pixel of a bin, and then its last again.
Bins pooled_bins(const Call& call, int axis, int64_t bins) {
  const auto edge = [&](int index) {
    const Value at = region_column(call, 1 + index, 5) * call.real("spatial_scale", 1);
    return apply(MapOp::Sign, at) * apply(MapOp::Floor, apply(MapOp::Abs, at) + 0.5);
  };
  const Value start = edge(axis);
  const Value bin = max(edge(2 + axis) - start + 1.0, 1.0) / Dim(bins);
  const Value index = iota(call.graph(), bins, start.element());
  const Dim extent = call.input(0).extent(3 - axis);
  const Value begin = clamped(apply(MapOp::Floor, index * bin) + start, extent + 1);
  const Value end = clamped(apply(MapOp::Ceil, (index + 1.0) * bin) + start, extent + 1);
  const Value pixel = leading_iota(call.graph(), most_of(end - begin), 3, start.element());
  const Value indices = clamped(min(begin + pixel, end - 1.0), extent);
  return {{indices, broadcast_to(scalar_like(start, 1.0), indices.shape())}, less(begin, end)};
}

Results max_roi_pool(const Call& call) {
  const std::vector<int64_t> shape = call.integers("pooled_shape");
  if (shape.size() != 2 || shape[0] < 1 || shape[1] < 1)
    invalid("pooled_shape must be two positive numbers");
  const Bins rows = pooled_bins(call, 1, shape[0]);
  const Bins columns = pooled_bins(call, 0, shape[1]);
  return {resample_regions(call.input(0), region_column(call, 0, 5), rows, columns, true)};
}

/// CropAndResize's samples along axis 0 (y) or 1 (x), from one edge of a region to the other.
Bins cropped_bins(const Call& call, int axis, const Dim& bins, bool nearest) {
  const Value start = region_column(call, axis, 4);
  const Value end = region_column(call, 2 + axis, 4);
  const Dim extent = call.input(0).extent(2 + axis);
  const Value index = iota(call.graph(), bins, start.element());
  const Value step = (end - start) * (extent - 1) / max(bins - 1, 1);
  // The last is not left to rounding, which could put it outside. A single one is in the middle.
  const Value last = select(equal(index, 0.0), (start + end) * 0.5, end) * (extent - 1);
  const Value positions = select(equal(index, bins - 1), last, start * (extent - 1) + index * step);
  const Value inside = clamped(positions, extent);
  const Taps taps =
      nearest ? taps_around(apply(MapOp::Floor, inside + 0.5), {.filter = Filter::Nearest})
              : taps_around(inside, {});
  return {{clamped(taps.indices, extent), taps.weights}, is_inside(positions, extent)};
}

constexpr Operator kResamplingRows[] = {
    {"AffineGrid", affine_grid}, {"GridSample", grid_sample}, {"MaxRoiPool", max_roi_pool},
    {"Resize", resize},          {"RoiAlign", roi_align},     {"Upsample", resize},
};

}  // namespace

Results crop_and_resize(const Call& call) {
  const bool nearest = call.choice("mode", {"bilinear", "nearest"}) == 1;
  const Shape size = read_dims(call.list_input(3, 2));
  require(call.graph(), less(0, min(size[0], size[1])), "a crop cannot be {} by {}", size);
  const Bins rows = cropped_bins(call, 0, max(size[0], 1), nearest);
  const Bins columns = cropped_bins(call, 1, max(size[1], 1), nearest);
  return {resample_regions(call.input(0), call.input(2), rows, columns, false,
                           call.real("extrapolation_value", 0))};
}

extern const Family kResamplingOperators = {"Resampling", kResamplingRows};

}  // namespace nnplay::converter
