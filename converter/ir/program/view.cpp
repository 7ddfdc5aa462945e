#include "converter/ir/program/view.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace nnplay::converter {
namespace {

bool has_place(const View& view, int axis) {
  return view.shape[axis] != 1 && view.strides[axis].typical() != 0;
}

int64_t typical_stride(const View& view, int axis) {
  return std::abs(view.strides[axis].typical());
}

}  // namespace

Order row_major(int rank) {
  Order order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Order channels_last(int rank) { return with_innermost(row_major(rank), 1); }

Order with_innermost(Order order, int axis) {
  std::erase(order, axis);
  order.push_back(axis);
  return order;
}

std::vector<Dim> dense_strides(const Shape& shape, const Order& order) {
  std::vector<Dim> strides(shape.size());
  Dim stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    strides[*axis] = stride;
    stride *= shape[*axis];
  }
  return strides;
}

bool is_dense(const View& view, const Order& order) {
  const std::vector<Dim> dense = dense_strides(view.shape, order);
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.shape[axis] != 1 && view.strides[axis] != dense[axis]) return false;
  }
  return true;
}

Order order_of(const View& view) {
  std::vector<int64_t> place(view.rank());
  for (int axis = 0; axis < view.rank(); ++axis) {
    place[axis] = has_place(view, axis) ? typical_stride(view, axis)
                                        : (axis == 0 ? kUnbounded : place[axis - 1]);
  }
  Order order = row_major(view.rank());
  std::sort(order.begin(), order.end(),
            [&](int x, int y) { return place[x] != place[y] ? place[x] > place[y] : x < y; });
  return order;
}

bool follows(const View& view, const Order& order) {
  int64_t outer = kUnbounded;
  for (const int axis : order) {
    if (!has_place(view, axis)) continue;
    if (typical_stride(view, axis) > outer) return false;
    outer = typical_stride(view, axis);
  }
  return true;
}

double typical_footprint(const View& view) {
  double count = 1;
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (has_place(view, axis)) count *= static_cast<double>(view.shape[axis].typical());
  }
  return count;
}

View transposed(const View& view, const std::vector<int>& permutation) {
  View result{view.buffer, view.type, view.offset};
  for (const int axis : permutation) {
    result.shape.push_back(view.shape[axis]);
    result.strides.push_back(view.strides[axis]);
  }
  return result;
}

View broadcast_to(const View& view, const Shape& shape) {
  View result{view.buffer, view.type, view.offset, shape, std::vector<Dim>(shape.size())};
  const size_t added = shape.size() - view.rank();
  for (int axis = 0; axis < view.rank(); ++axis) {
    const Dim& extent = view.shape[axis];
    const Dim moves = extent == shape[added + axis] ? 1 : negation(equal(extent, 1));
    result.strides[added + axis] = view.strides[axis] * moves;
  }
  return result;
}

View without_broadcast(View view) {
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.strides[axis] == 0) view.shape[axis] = min(view.shape[axis], 1);
  }
  return view;
}

View sliced(View view, int axis, const Dim& start, const Dim& count, const Dim& step) {
  view.offset += start * view.strides[axis];
  view.shape[axis] = count;
  view.strides[axis] *= step;
  return view;
}

std::optional<View> reshaped(const View& view, const Shape& shape) {
  View result{view.buffer, view.type, view.offset, shape,
              dense_strides(shape, row_major(static_cast<int>(shape.size())))};
  if (element_count(shape) == 0) return result;

  // Runs of axes that step through memory as one, innermost last. Each new axis must fit in a run.
  struct Run {
    Dim extent;
    Dim stride;
  };
  std::vector<Run> runs;
  for (int axis = 0; axis < view.rank(); ++axis) {
    const Run next{view.shape[axis], view.strides[axis]};
    if (next.extent == 1) continue;
    if (!runs.empty() && runs.back().stride == next.stride * next.extent) {
      runs.back() = {runs.back().extent * next.extent, next.stride};
    } else {
      runs.push_back(next);
    }
  }
  if (runs.empty()) return result;

  for (int axis = result.rank() - 1; axis >= 0; --axis) {
    if (runs.back().extent == 1 && runs.size() > 1) runs.pop_back();
    Run& run = runs.back();
    result.strides[axis] = run.stride;
    run.stride *= shape[axis];
    // The outermost run takes whatever is left: the counts are known to agree.
    if (runs.size() == 1) continue;
    const std::optional<Dim> rest = exact_div(run.extent, shape[axis]);
    if (!rest) return std::nullopt;
    run.extent = *rest;
  }
  if (runs.size() > 1) return std::nullopt;
  return result;
}

}  // namespace nnplay::converter
