// The builder's matrix product, convolution and pooling. Float32 has steps of its own; other types,
// and more than three spatial axes, are spelled out on windows.
#include <numeric>

#include "converter/ir/builder/builder.h"

namespace nnplay::converter {
namespace {

constexpr size_t kMostSpatialAxes = 3;

bool has_own_step(Value x, const Window& window) {
  return x.element() == ElementType::F32 && window.size() <= kMostSpatialAxes;
}

Value conv_as_matmul(Value x, Value weights, const Window& window, int64_t groups) {
  const int axes = static_cast<int>(window.size());
  const Value patches = unfold(x, window, scalar_like(x, 0.0));
  const Shape counts = part_of(patches.shape(), 2, 2 + axes);
  const Dim& channels = weights.extent(1);
  const Dim taps = element_count(part_of(weights.shape(), 2, 2 + axes));
  const Dim positions = element_count(counts);
  const Value columns =
      reshape(swap_axes(reshape(patches, {x.extent(0), x.extent(1), positions, taps}), 2, 3),
              {x.extent(0), groups, channels * taps, positions});
  const Value rows =
      reshape(weights, {groups, floor_div(weights.extent(0), groups), channels * taps});
  return reshape(matmul(rows, columns), joined({x.extent(0), weights.extent(0)}, counts));
}

Value pool_as_reduce(PoolOp op, Value x, const Window& window) {
  Axes taps(window.size());
  std::iota(taps.begin(), taps.end(), x.rank());
  if (op == PoolOp::Max)
    return reduce(ReduceOp::Max, unfold(x, window, lowest_like(x)), taps, false);
  const Value sum = reduce(ReduceOp::Sum, unfold(x, window, scalar_like(x, 0.0)), taps, false);
  if (op == PoolOp::Sum) return sum;

  // The divisor is the same sum over ones wherever a tap counts.
  Value ones = broadcast_to(scalar_like(x, 1.0), joined({1, 1}, part_of(x.shape(), 2, x.rank())));
  Window counting = window;
  for (int i = 0; op == PoolOp::AverageWithPadding && i < std::ssize(window); ++i) {
    const Dim padded = ones.extent(2 + i) + window[i].pad_before + window[i].pad_after;
    ones = pad(ones, 2 + i, window[i].pad_before, window[i].pad_after, scalar_like(x, 1.0));
    counting[i].pad_before = 0;
    counting[i].pad_after = (sum.extent(2 + i) - 1) * window[i].stride + window[i].span() - padded;
    counting[i].round_up = false;
  }
  return sum / pool_as_reduce(PoolOp::Sum, ones, counting);
}

}  // namespace

Dim window_count(const WindowAxis& axis, const Dim& extent) {
  const Dim room = extent + axis.pad_before + axis.pad_after - axis.span();
  if (!axis.round_up) return floor_div(room, axis.stride) + 1;
  Dim count = ceil_div(room, axis.stride) + 1;
  // The last window starts before the padding unless the padding and the stride outreach it.
  if (at_most(axis.pad_after + axis.stride, axis.span())) return count;
  return count - less_equal(extent + axis.pad_before, (count - 1) * axis.stride);
}

Shape checked_window_counts(Value x, const Window& window) {
  if (window.empty() || x.rank() != std::ssize(window) + 2) {
    invalid("a window of {} axes does not fit the input {}", window.size(), to_string(x.shape()));
  }
  Shape counts;
  for (size_t i = 0; i < window.size(); ++i) {
    const WindowAxis& axis = window[i];
    for (const int64_t number : {axis.taps, axis.stride, axis.dilation}) {
      if (number < 1 || number > INT32_MAX) {
        invalid("kernel sizes, strides and dilations must be from 1 to 2^31 - 1, but one is {}",
                number);
      }
    }
    const Dim& extent = x.shape()[2 + i];
    counts.push_back(window_count(axis, extent));
    require(x.graph(), less(0, counts.back()),
            "the input is too small: a window of {} does not fit an extent of {} with its padding",
            {axis.span(), extent});
  }
  return counts;
}

Value unfold(Value x, const Window& window, Value fill) {
  const Shape counts = checked_window_counts(x, window);
  for (int i = 0; i < std::ssize(window); ++i) {
    const Dim reach = (counts[i] - 1) * window[i].stride + window[i].span();
    x = pad(x, 2 + i, window[i].pad_before, reach - window[i].pad_before - x.extent(2 + i), fill);
  }
  for (int i = 0; i < std::ssize(window); ++i) {
    x = windows(x, 2 + i, counts[i], window[i].stride, window[i].taps, window[i].dilation);
  }
  return x;
}

Value per_channel(Value vector, int rank) {
  return reshape(vector, joined({element_count(vector.shape())}, Shape(std::max(rank - 2, 0), 1)));
}

Value matmul(Value a, Value b) {
  if (a.rank() == 0 || b.rank() == 0 || a.element() != b.element()) {
    invalid("{} and {} have no matrix product", to_string(a.type()), to_string(b.type()));
  }
  if (b.rank() == 1) return squeeze(matmul(a, unsqueeze(b, {1})), {-1});
  if (a.rank() == 1) return squeeze(matmul(unsqueeze(a, {0}), b), {-2});

  Graph& graph = a.graph();
  require_equal(graph, a.extent(-1), b.extent(-2), "inner extents of the matrix product");
  const Shape batch = broadcast_shapes(graph, part_of(a.shape(), 0, a.rank() - 2),
                                       part_of(b.shape(), 0, b.rank() - 2));
  // Integer sums wrap, so the signed type gives an unsigned one's bits.
  const ElementType type =
      a.element() == ElementType::U64 ? ElementType::I64 : lane_of(a.element());
  const Value y = add_primitive(MatMul{}, {cast(a, type), cast(b, type)},
                                {type, joined(batch, {a.extent(-2), b.extent(-1)})});
  return cast(y, a.element());
}

Value conv(Value x, Value weights, Value bias, const Window& window, int64_t groups) {
  const Shape counts = checked_window_counts(x, window);
  if (weights.rank() != x.rank() || weights.element() != x.element() ||
      (bias && bias.element() != x.element())) {
    invalid("the weights {} do not fit the input {}", to_string(weights.type()),
            to_string(x.type()));
  }
  if (groups < 1 || groups > INT32_MAX) invalid("there cannot be {} groups", groups);
  Graph& graph = x.graph();
  const Dim outputs = weights.extent(0);
  require_equal(graph, x.extent(1), weights.extent(1) * groups,
                "channels of the input and of the weights");
  require(graph, equal(floor_mod(outputs, groups), 0), "{} outputs do not divide into {} groups",
          {outputs, groups});
  for (int i = 0; i < std::ssize(window); ++i) {
    require_equal(graph, weights.extent(2 + i), window[i].taps, "sizes of weights and kernel");
  }
  if (bias) bias = reshape(bias, {outputs});

  if (!has_own_step(x, window)) {
    const Value y = conv_as_matmul(x, weights, window, groups);
    return bias ? y + per_channel(bias, y.rank()) : y;
  }
  return add_primitive(Conv{{}, window, groups}, {x, weights, bias},
                       {x.element(), joined({x.extent(0), outputs}, counts)});
}

Value pool(PoolOp op, Value x, const Window& window) {
  const Shape counts = checked_window_counts(x, window);
  if (!has_own_step(x, window)) return pool_as_reduce(op, x, window);
  return add_primitive(Pool{op, window}, {x},
                       {x.element(), joined(part_of(x.shape(), 0, 2), counts)});
}

}  // namespace nnplay::converter
