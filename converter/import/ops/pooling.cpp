// Pooling, and the operators that put windows back where they came from.
#include "converter/import/ops/pooling.h"

#include <numeric>

#include "converter/import/ops/window.h"
#include "converter/ir/builder/quantized.h"

namespace nnplay::converter {
namespace {

/// Each element's place in row-major order.
Value places_in(Graph& graph, const Shape& shape) {
  return reshape(iota(graph, element_count(shape)), shape);
}

Value maxima(Value x, const Window& window) {
  const ElementType type = x.element();
  if (size_of(type) > 2) return pool(PoolOp::Max, x, window);
  if (type == ElementType::U8 || type == ElementType::I8) {
    if (const Value bytes = max_pool_bytes(to_bytes(x), window)) return from_bytes(bytes, type);
  }
  // Float32 holds small integer types exactly, and has the fast step.
  const Value y = pool(PoolOp::Max, cast(x, ElementType::F32), window);
  return cast(max(y, cast(lowest_like(x), ElementType::F32)), type);
}

/// The place of padding.
constexpr double kNowhere = -1;

/// The largest of some taps, and the place where it first occurs.
struct Winners {
  Value values;
  Value places;
};

/// Pools one axis. Each stage joins two stretches of taps, which may overlap, so the work grows as
/// the logarithm of the window. Padding does not win even a tie.
Winners winners_along(Winners best, int axis, const WindowAxis& window, const Dim& count) {
  const Value nowhere = scalar_like(best.places, kNowhere);
  const auto length = [&](int64_t covered, int64_t spacing) {
    return (count - 1) * (window.stride / spacing) +
           (window.taps - covered) * window.dilation / spacing + 1;
  };
  const auto part = [&](int64_t start, const Dim& size, int64_t step) {
    return Winners{slice(best.values, axis, start, size, step),
                   slice(best.places, axis, start, size, step)};
  };
  const Dim after = length(1, 1) - window.pad_before - best.values.extent(axis);
  best = {pad(best.values, axis, window.pad_before, after, lowest_like(best.values)),
          pad(best.places, axis, window.pad_before, after, nowhere)};
  if (window.taps == 1) return part(0, count, window.stride);

  // Each element stands for `covered` taps. Only those that a later stage reads are kept.
  for (int64_t covered = 1, spacing = 1; covered < window.taps;) {
    const int64_t shift = std::min(covered, window.taps - covered);
    covered += shift;
    const int64_t grain = covered == window.taps ? 0 : std::gcd(covered, window.taps);
    const int64_t next = std::gcd(window.stride, grain * window.dilation);
    const Winners first = part(0, length(covered, next), next / spacing);
    const Winners second =
        part(shift * window.dilation / spacing, length(covered, next), next / spacing);
    Value stays = less_equal(second.values, first.values);
    if (is_float(first.values.element()))
      stays = either(stays, not_equal(first.values, first.values));
    if (window.pad_before != 0) stays = both(stays, not_equal(first.places, nowhere));
    best = {select(stays, first.values, second.values), select(stays, first.places, second.places)};
    spacing = next;
  }
  return best;
}

Winners winners_of(Value x, const Window& window) {
  const Shape counts = checked_window_counts(x, window);
  const Shape image = part_of(x.shape(), 2, x.rank());
  bool is_global = true;
  for (size_t i = 0; i < window.size(); ++i) {
    is_global = is_global && counts[i] == 1 && image[i] == window[i].taps &&
                window[i].dilation == 1 && window[i].pad_before == 0;
  }
  if (is_global) {
    const Value planes = merge_axes(x, 2, x.rank());
    const Value places = reduce(ReduceOp::ArgMax, planes, {2});
    return {split_axis(take_along(planes, places, 2), 2, counts), split_axis(places, 2, counts)};
  }
  Winners best{x, places_in(x.graph(), joined({1, 1}, image))};
  if (at_most(element_count(image), INT32_MAX)) best.places = cast(best.places, ElementType::I32);
  // The last axis goes first, so that the first row with the maximum settles a tie.
  for (int axis = x.rank() - 1; axis >= 2; --axis) {
    best = winners_along(best, axis, window[axis - 2], counts[axis - 2]);
  }
  return best;
}

/// The maxima, and where in x each first occurs, as MaxPool numbers places.
Results maxima_and_places(Value x, const Window& window, bool column_major) {
  const Shape image = part_of(x.shape(), 2, x.rank());
  const Winners best = winners_of(x, window);
  Value place = cast(best.places, ElementType::I64);

  const Value found = not_equal(best.places, kNowhere);
  if (column_major) {
    Value rest = place;
    place = scalar_like(rest, 0.0);
    for (auto extent = image.rbegin(); extent != image.rend(); ++extent) {
      const Value size = scalar_like(rest, max(*extent, 1));
      place = place * size + apply(MapOp::Rem, rest, size);
      rest = rest / size;
    }
  }
  const Value planes =
      places_in(x.graph(), joined(part_of(x.shape(), 0, 2), Shape(image.size(), 1)));
  return {best.values,
          select(found, planes * element_count(image) + place, scalar_like(place, kNowhere))};
}

/// MaxUnpool's `output_shape`, or else the smallest shape that the windows can have come from.
Shape unpooled_shape(const Call& call, Value x) {
  const Window window = read_explicit_window(call, x);
  Shape shape = x.shape();
  if (call.nonempty_input(2)) {
    shape = read_dims(call.list_input(2, x.rank()));
  } else {
    for (size_t i = 0; i < window.size(); ++i) {
      const WindowAxis& axis = window[i];
      shape[2 + i] =
          (shape[2 + i] - 1) * axis.stride + axis.span() - axis.pad_before - axis.pad_after;
    }
  }
  for (Dim& extent : shape) {
    require(call.graph(), less_equal(0, extent), "the result would have an extent of {}", {extent});
    if (extent.from_data()) extent = max(extent, 0);
  }
  return shape;
}

/// Adds up the blocks of x [planes, taps..., blocks...], which start `strides` apart.
///
/// Write a tap as round * stride + phase. Each round is added one block further on than the last.
Value overlap_added(Value x, const std::vector<int64_t>& strides) {
  const int axes = static_cast<int>(strides.size());
  const Value zero = scalar_like(x, 0.0);
  for (int i = 0; i < axes; ++i) {
    // The axes that are done lie in front of the other blocks.
    const int block_axis = axes + 1;
    const int64_t rounds = ceil_div(x.extent(1), strides[i]).value();
    const Dim length = x.extent(block_axis) + rounds - 1;
    x = split_axis(pad(x, 1, 0, rounds * strides[i] - x.extent(1), zero), 1, {rounds, strides[i]});
    // [planes, other taps..., done..., phase, round, blocks, other blocks...]
    x = move_axis(move_axis(x, 2, block_axis), 1, block_axis);
    const Value padded = pad(x, block_axis + 1, rounds - 1, rounds - 1, zero);
    for (int64_t round = 0; round < rounds; ++round) {
      const Value term =
          slice(pick(padded, block_axis, round), block_axis, rounds - 1 - round, length);
      x = round == 0 ? term : x + term;
    }
    x = merge_axes(swap_axes(x, axes, block_axis), axes, axes + 2);
  }
  return x;
}

}  // namespace

Results average_pool(const Call& call) {
  const Value x = call.input(0);
  const PoolOp op = call.flag("count_include_pad") ? PoolOp::AverageWithPadding : PoolOp::Average;
  return {pool(op, x, read_window(call, x))};
}

Results lp_pool(const Call& call) {
  const Value x = call.input(0);
  const double p = call.real("p", 2);
  if (!(p > 0)) invalid("p must be positive, but is {}", p);
  const auto sum = [&](Value terms) { return pool(PoolOp::Sum, terms, read_window(call, x)); };
  if (p == 2) return {apply(MapOp::Sqrt, sum(x * x))};
  const auto power = [](Value base, double exponent) {
    return exponent == 1 ? base : apply(MapOp::Pow, base, scalar_like(base, exponent));
  };
  return {power(sum(power(apply(MapOp::Abs, x), p)), 1 / p)};
}

Results max_pool(const Call& call) {
  const Value x = call.input(0);
  const Window window = read_window(call, x);
  const bool column_major = call.flag("storage_order");
  if (!call.wants(1)) return {maxima(x, window)};
  return maxima_and_places(x, window, column_major);
}

Results max_unpool(const Call& call) {
  const Value x = call.input(0);
  const Shape shape = unpooled_shape(call, x);
  const Dim count = element_count(x.shape());
  const Value zeros = broadcast_to(scalar_like(x, 0.0), {element_count(shape)});
  return {reshape(scatter(zeros, reshape(call.input(1), {count, 1}), reshape(x, {count}),
                          along_axis(1, 0), ScatterOp::Replace),
                  shape)};
}

Results col_to_image(const Call& call) {
  Graph& graph = call.graph();
  const Value x = call.input(0);
  if (x.rank() != 3) invalid("it needs columns of rank 3, but has {}", to_string(x.shape()));
  // Either list tells the other's length.
  const Value fixed = call.input(is_static(call.input(1).shape()) ? 1 : 2);
  const int64_t length = values_of({element_count(fixed.shape())})[0];
  const std::vector<Dim> image = read_dims(call.list_input(1, length));
  const std::vector<Dim> block = read_dims(call.list_input(2, length));
  const size_t axes = image.size();
  const std::vector<int64_t> strides = read_per_axis(call, "strides", axes, 1);
  const std::vector<int64_t> dilations = read_per_axis(call, "dilations", axes, 1);
  const std::vector<int64_t> pads = read_per_axis(call, "pads", 2 * axes, 0);
  Shape padded;
  Shape counts;
  for (size_t i = 0; i < axes; ++i) {
    if (strides[i] < 1 || dilations[i] < 1) invalid("strides and dilations must be positive");
    padded.push_back(image[i] + pads[i] + pads[axes + i]);
    counts.push_back(floor_div(padded[i] - (block[i] - 1) * dilations[i] - 1, strides[i]) + 1);
    require(graph, less(0, min(block[i], counts[i])), "a block of {} does not fit an extent of {}",
            {block[i], image[i]});
  }
  const Dim blocks = require_equal(graph, x.extent(2), element_count(counts),
                                   "numbers of blocks given and needed");
  const Dim channels = floor_div(x.extent(1), element_count(block));
  const Dim entries = element_count(block) * blocks;

  constexpr int64_t kFewOverlaps = 16;
  bool overlaps_little = axes <= 2 && is_static(block);
  for (size_t i = 0; i < axes; ++i) {
    overlaps_little = overlaps_little && dilations[i] == 1 && block[i].min() > 0 &&
                      at_most(ceil_div(block[i], strides[i]), kFewOverlaps);
  }
  if (overlaps_little) {
    Value y =
        overlap_added(reshape(x, joined(joined({x.extent(0) * channels}, block), counts)), strides);
    for (int i = 0; i < std::ssize(image); ++i) {
      y = pad(y, 1 + i, -pads[i], image[i] + pads[i] - y.extent(1 + i), scalar_like(x, 0.0));
    }
    return {reshape(y, joined({x.extent(0), channels}, image))};
  }

  // The windows of the padded image's own places say where each entry of the columns belongs.
  Value places = places_in(graph, padded);
  for (int i = 0; i < std::ssize(image); ++i) {
    places = windows(places, i, block[i], dilations[i], counts[i], strides[i]);
  }
  const Value zeros =
      broadcast_to(scalar_like(x, 0.0), {x.extent(0), channels, element_count(padded)});
  places = reshape(places, {entries, 1});
  const Value columns = reshape(x, {x.extent(0), channels, entries});
  Value y = scatter(zeros, places, columns, along_axis(3, 2), ScatterOp::Add);
  y = split_axis(y, 2, padded);
  for (int i = 0; i < std::ssize(image); ++i) y = slice(y, 2 + i, pads[i], image[i]);
  return {y};
}

}  // namespace nnplay::converter
