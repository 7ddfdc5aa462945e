// The filter is Pillow's bilinear one: a triangle, widened when shrinking so that every pixel
// counts. The program works out its taps for each picture, and one Resample reads the bytes.
#include "converter/import/boundary/image_fit.h"

#include "converter/ir/builder/signal.h"

namespace nnplay::converter {
namespace {

/// How one axis is resized: `outputs` pixels about its middle, which lie `from` / `to` apart.
struct AxisScale {
  Dim outputs;
  Dim from;
  Dim to;
  /// At least from / to, and at least 1.
  Dim reach;
};

Taps triangle_taps(Graph& graph, const Dim& extent, const AxisScale& scale) {
  // Far along a picture, float32 has too few digits left for the fraction of a position.
  const Value outputs = iota(graph, scale.outputs, ElementType::F64);
  const Value spacing = scalar_like(outputs, scale.from) / scale.to;
  const Value positions = ((outputs * 2.0 - (scale.outputs - 1)) * spacing + (extent - 1)) * 0.5;
  const Value whole = apply(MapOp::Floor, positions);
  const Taps near = taps_around(
      cast(positions - whole, ElementType::F32),
      {.squeeze = cast(1.0 / max(spacing, 1.0), ElementType::F32), .reach = scale.reach});

  // A fraction may have been rounded up to 1, which moves the taps along with it.
  const Value indices = cast(near.indices, ElementType::I32) + cast(whole, ElementType::I32);
  const Value weights = near.weights * cast(is_inside(indices, extent), ElementType::F32);
  return {unsqueeze(clamped(indices, extent), {1}),
          unsqueeze(weights / reduce(ReduceOp::Sum, weights, {0}), {1})};
}

/// The nearest size to extent * to / from, from 1 up to `most`.
Dim scaled_extent(const Dim& extent, const Dim& from, int64_t to, int64_t most) {
  return clamp(floor_div(2 * extent * to + from, 2 * from), 1, most);
}

std::pair<AxisScale, AxisScale> scales_of(nnp_fit fit, const Dim& rows, const Dim& columns,
                                          int64_t height, int64_t width) {
  const Dim down = ceil_div(rows, height);
  const Dim across = ceil_div(columns, width);
  if (fit == NNP_FIT_STRETCH)
    return {{height, rows, height, down}, {width, columns, width, across}};
  if (fit == NNP_FIT_CROP) {
    const Dim from = min(rows * width, columns * height);
    return {{height, from, height * width, min(down, across)},
            {width, from, height * width, min(down, across)}};
  }
  const auto whole_axis = [&](const Dim& extent, const Dim& outputs) {
    // Rounding a size cannot halve it. Saying so gives generated C a bound to make room for.
    const Dim reach = clamp(ceil_div(extent, outputs), 1, 2 * max(down, across));
    return AxisScale{outputs, extent, outputs, reach};
  };
  return {whole_axis(rows, scaled_extent(rows, columns, width, height)),
          whole_axis(columns, scaled_extent(columns, rows, height, width))};
}

Value centred_along(Value x, int axis, int64_t extent, Value border) {
  const auto strip = [&](const Dim& size) {
    Shape shape = x.shape();
    shape[axis] = size;
    return broadcast_to(border, shape);
  };
  const Dim spare = extent - x.extent(axis);
  const Dim before = floor_div(spare, 2);
  return concat({strip(before), x, strip(spare - before)}, axis);
}

}  // namespace

Value resized(Value pictures, nnp_fit fit, int64_t height, int64_t width, int pixels) {
  const auto extent = [&](int axis) { return pixels * pictures.extent(axis); };
  const auto taps_along = [&](int axis, const AxisScale& scale) {
    Taps taps = triangle_taps(pictures.graph(), extent(axis), scale);
    if (pixels > 1) taps.indices = taps.indices / Dim(pixels);
    return taps;
  };
  const auto [down, across] = scales_of(fit, extent(1), extent(2), height, width);
  const Taps rows = taps_along(1, down);
  const Taps columns = taps_along(2, across);
  return move_axis(resample_bytes(move_axis(pictures, 3, 1), rows, columns), 1, 3);
}

Value centred(Value pictures, int64_t height, int64_t width, Value border) {
  return centred_along(centred_along(pictures, 2, width, border), 1, height, border);
}

}  // namespace nnplay::converter
