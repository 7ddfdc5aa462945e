// View: where a tensor's elements lie in a buffer, and the ways to re-address them for free.
#pragma once

#include <optional>
#include <vector>

#include "converter/ir/graph/dim.h"
#include "schema/element_type.h"

namespace nnplay::converter {

/// The axes of a tensor, from the outermost in memory to the innermost.
using Order = std::vector<int>;

Order row_major(int rank);
/// For [n, c, spatial...].
Order channels_last(int rank);
/// `order` with `axis` made the innermost.
Order with_innermost(Order order, int axis);

struct View {
  /// An index into the program's buffers; negative for an optional operand that is absent.
  int buffer = -1;
  ElementType type = ElementType::None;
  /// The offset and the strides count elements.
  Dim offset;
  Shape shape;
  std::vector<Dim> strides;

  explicit operator bool() const { return buffer >= 0; }
  bool operator==(const View&) const = default;
  int rank() const { return static_cast<int>(shape.size()); }
  bool contiguous(int axis) const { return shape[axis] == 1 || strides[axis] == 1; }
};

std::vector<Dim> dense_strides(const Shape& shape, const Order& order);
/// Whether the elements follow each other in this order with no gaps.
bool is_dense(const View& view, const Order& order);
/// The order that the view has at typical sizes. An axis that has no place in memory (extent 1, or
/// broadcast) stays behind the axis before it.
Order order_of(const View& view);
/// Whether walking the view in this order goes through memory one way.
bool follows(const View& view, const Order& order);
/// The elements that the view holds at typical sizes, counting a broadcast one once.
double typical_footprint(const View& view);

View transposed(const View& view, const std::vector<int>& permutation);
View broadcast_to(const View& view, const Shape& shape);
/// With each axis of stride 0 cut to extent 1.
View without_broadcast(View view);
View sliced(View view, int axis, const Dim& start, const Dim& count, const Dim& step = 1);
/// The same elements in another shape, if strides can express that.
std::optional<View> reshaped(const View& view, const Shape& shape);

}  // namespace nnplay::converter
