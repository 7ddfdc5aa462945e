// The builder's functions that rearrange a tensor.
#include <algorithm>
#include <numeric>

#include "converter/ir/builder/builder.h"

namespace nnplay::converter {
namespace {

/// For each axis of a tensor of `rank`, whether it is listed.
std::vector<bool> listed_axes(const Axes& axes, int rank) {
  std::vector<bool> listed(rank);
  for (const int64_t axis : axes) {
    if (listed[normalise_axis(axis, rank)]) invalid("axis {} is given twice", axis);
    listed[normalise_axis(axis, rank)] = true;
  }
  return listed;
}

Shape with_extent(Shape shape, int axis, const Dim& extent) {
  shape[axis] = extent;
  return shape;
}

/// Requires the positions from `first` to `last` to lie on an axis, unless `count` is 0.
void require_inside(Value x, int axis, const Dim& first, const Dim& last, const Dim& count) {
  const Dim& extent = x.extent(axis);
  const Dim inside = both(less_equal(0, min(first, last)), less(max(first, last), extent));
  require(x.graph(), either(equal(count, 0), both(less(0, count), inside)),
          "positions {} to {} lie outside an axis of extent {}", {first, last, extent});
}

}  // namespace

Axes axes_from(int first, int rank) {
  Axes axes(std::max(rank - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Value reshape(Value x, const Shape& shape) {
  if (x.shape() == shape) return x;
  for (const Dim& extent : shape) {
    if (extent.max() < 0) invalid("the shape {} has a negative extent", to_string(shape));
  }
  const Dim before = element_count(x.shape());
  const Dim after = element_count(shape);
  if (equal(before, after) == 0) {
    invalid("{} cannot be reshaped to {}", to_string(x.shape()), to_string(shape));
  }
  require(x.graph(), equal(before, after), "{} elements cannot be reshaped to a shape with {}",
          {before, after});
  if (x.made_by<Reshape>()) x = x.node->input(0);
  return x.shape() == shape ? x : add_primitive(Reshape{}, {x}, {x.element(), shape});
}

Value unsqueeze(Value x, const Axes& axes) {
  Shape shape;
  auto next = x.shape().begin();
  for (const bool added : listed_axes(axes, x.rank() + static_cast<int>(axes.size()))) {
    shape.push_back(added ? 1 : *next++);
  }
  return reshape(x, shape);
}

Value squeeze(Value x, const Axes& axes) {
  const std::vector<bool> removed = listed_axes(axes, x.rank());
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim& extent = x.extent(axis);
    if (!removed[axis]) {
      shape.push_back(extent);
      continue;
    }
    require(x.graph(), equal(extent, 1), "axis {} has extent {}, so it cannot be squeezed",
            {axis, extent});
    // As a slice, the axis is known to be 1 from here on, and the reshape is a view.
    if (extent != 1) x = slice(x, axis, 0, 1);
  }
  return reshape(x, shape);
}

Value merge_axes(Value x, int begin, int end) {
  if (begin < 0 || begin > end || end > x.rank()) {
    invalid("the tensor {} has too few axes", to_string(x.shape()));
  }
  Shape shape = part_of(x.shape(), 0, begin);
  shape.push_back(element_count(part_of(x.shape(), begin, end)));
  return reshape(x, joined(shape, part_of(x.shape(), end, x.rank())));
}

Value split_axis(Value x, int64_t axis, const Shape& extents) {
  const int at = normalise_axis(axis, x.rank());
  return reshape(
      x, joined(joined(part_of(x.shape(), 0, at), extents), part_of(x.shape(), at + 1, x.rank())));
}

Value transpose(Value x, const Axes& permutation) {
  if (std::ssize(permutation) != x.rank()) {
    invalid("a permutation of {} axes does not fit a tensor of rank {}", permutation.size(),
            x.rank());
  }
  listed_axes(permutation, x.rank());
  const auto* earlier = x.made_by<Transpose>();
  Transpose op;
  Shape shape;
  for (const int64_t listed : permutation) {
    const int axis = normalise_axis(listed, x.rank());
    op.permutation.push_back(earlier ? earlier->permutation[axis] : axis);
    shape.push_back(x.extent(axis));
  }
  if (earlier) x = x.node->input(0);
  if (std::is_sorted(op.permutation.begin(), op.permutation.end())) return x;
  return add_primitive(op, {x}, {x.element(), shape});
}

Value move_axis(Value x, int64_t from, int64_t to) {
  Axes permutation = axes_from(0, x.rank());
  const int moved = normalise_axis(from, x.rank());
  permutation.erase(permutation.begin() + moved);
  permutation.insert(permutation.begin() + normalise_axis(to, x.rank()), moved);
  return transpose(x, permutation);
}

Value swap_axes(Value x, int64_t first, int64_t second) {
  Axes permutation = axes_from(0, x.rank());
  std::swap(permutation[normalise_axis(first, x.rank())],
            permutation[normalise_axis(second, x.rank())]);
  return transpose(x, permutation);
}

Shape broadcast_shapes(Graph& graph, const Shape& x, const Shape& y) {
  if (x == y) return x;
  Shape shape(std::max(x.size(), y.size()));
  for (size_t back = 1; back <= shape.size(); ++back) {
    const Dim a = back <= x.size() ? x[x.size() - back] : 1;
    const Dim b = back <= y.size() ? y[y.size() - back] : 1;
    shape[shape.size() - back] = broadcast(a, b);
    if (a == b || a == 1 || b == 1) continue;
    const Dim fits = either(equal(a, b), either(equal(a, 1), equal(b, 1)));
    if (fits == 0) invalid("the shapes {} and {} do not broadcast", to_string(x), to_string(y));
    require(graph, fits, "the extents {} and {} do not broadcast", {a, b});
  }
  return shape;
}

Value broadcast_to(Value x, const Shape& shape) {
  if (x.shape() == shape) return x;
  if (x.shape().size() > shape.size()) {
    invalid("{} does not broadcast to {}", to_string(x.shape()), to_string(shape));
  }
  for (int back = 1; back <= x.rank(); ++back) {
    const Dim& from = x.extent(-back);
    const Dim& to = shape[shape.size() - back];
    require(x.graph(), either(equal(from, to), equal(from, 1)),
            "the extent {} does not broadcast to {}", {from, to});
  }
  return add_primitive(Broadcast{}, {x}, {x.element(), shape});
}

Value slice(Value x, int64_t axis, const Dim& start, const Dim& count, const Dim& step) {
  const int at = normalise_axis(axis, x.rank());
  if (start == 0 && step == 1 && count == x.extent(at)) return x;
  // With one element or none the step is idle, and ONNX allows it to be as large as INT64_MAX.
  const Dim stride = count.max() <= 1 ? 1 : step;
  require_inside(x, at, start, start + (count - 1) * stride, count);
  return add_primitive(Slice{at, count == 0 ? 0 : start, stride}, {x},
                       {x.element(), with_extent(x.shape(), at, count)});
}

Value pick(Value x, int64_t axis, const Dim& index) {
  return squeeze(slice(x, axis, index, 1), {axis});
}

Value reverse(Value x, int64_t axis) {
  const Dim& extent = x.extent(axis);
  return slice(x, axis, extent - 1, extent, -1);
}

Value windows(Value x, int64_t axis, const Dim& count, const Dim& step, const Dim& taps,
              const Dim& dilation) {
  const int at = normalise_axis(axis, x.rank());
  require_inside(x, at, 0, (count - 1) * step + (taps - 1) * dilation, min(count, taps));
  return add_primitive(Windows{at, step, dilation}, {x},
                       {x.element(), joined(with_extent(x.shape(), at, count), {taps})});
}

Value concat(const std::vector<Value>& parts, int64_t axis) {
  if (parts.empty()) invalid("there is nothing to concatenate");
  const Value first = parts[0];
  const int at = normalise_axis(axis, first.rank());
  Shape shape = with_extent(first.shape(), at, 0);
  std::vector<Value> kept;
  for (const Value part : parts) {
    if (part.rank() != first.rank() || part.element() != first.element()) {
      invalid("{} and {} cannot be concatenated", to_string(first.type()), to_string(part.type()));
    }
    for (int i = 0; i < first.rank(); ++i) {
      shape[i] = i == at ? running_sum(shape[i], part.extent(i))
                         : require_equal(first.graph(), shape[i], part.extent(i),
                                         "extents off the axis of concatenation");
    }
    if (part.extent(at) != 0) kept.push_back(part);
  }
  if (kept.size() <= 1) return kept.empty() ? first : kept[0];
  return add_primitive(Concat{at}, kept, {first.element(), shape});
}

Value pad(Value x, int64_t axis, const Dim& before, const Dim& after, Value fill) {
  const int at = normalise_axis(axis, x.rank());
  const Dim extent = x.extent(at);
  const Dim total = extent + before + after;
  require(x.graph(), less_equal(0, total), "padding by {} and {} crops more than the extent {}",
          {before, after, extent});
  const auto border = [&](const Dim& size) {
    return broadcast_to(reshape(fill, {}), with_extent(x.shape(), at, size));
  };
  const Dim front = max(before, 0);
  const Value padded = concat({border(front), x, border(max(after, 0))}, at);
  return slice(padded, at, front - before, total);
}

}  // namespace nnplay::converter
