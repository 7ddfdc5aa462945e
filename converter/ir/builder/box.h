// Boxes: how `x[a:b, c]` is recovered from the table of indices that exporters spell it as, so that
// reading it is a view and writing it a concatenation.
#pragma once

#include "converter/ir/builder/builder.h"

namespace nnplay::converter {

struct Interval {
  int64_t start;
  int64_t count;
};

/// An interval on each of a tensor's first axes, and the whole of the others.
using Box = std::vector<Interval>;

/// The box in `data` that `indices` [..., k] lists in row-major order, if they are constant and do.
std::optional<Box> box_of(Value indices, Value data);

Value read_box(Value data, const Box& box);
/// `data` with the box replaced by `updates`, which has as many elements, in any shape.
Value write_box(Value data, const Box& box, Value updates);
/// Whether writes have left the tensor in so many pieces that more are better scattered in place.
bool is_much_written(Value data);

}  // namespace nnplay::converter
