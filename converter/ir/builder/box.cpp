#include "converter/ir/builder/box.h"

namespace nnplay::converter {
namespace {

/// A slice that looks through concatenations, so that in a run of writes to one tensor each part is
/// copied once, and not once for every write.
Value stretch_of(Value x, int axis, const Dim& start, const Dim& count, int depth = 0) {
  constexpr int kDeepest = 256;
  const auto* whole = x.made_by<Concat>();
  if (whole == nullptr || whole->axis != axis || count == 0 || depth == kDeepest) {
    return slice(x, axis, start, count);
  }
  std::vector<Value> pieces;
  Dim offset = 0;
  for (const Value part : x.node->inputs()) {
    const Dim from = max(start - offset, 0);
    const Dim to = min(start + count - offset, part.extent(axis));
    if (!is_static({from, to})) return slice(x, axis, start, count);
    if (from.value() < to.value())
      pieces.push_back(stretch_of(part, axis, from, to - from, depth + 1));
    offset += part.extent(axis);
  }
  return concat(pieces, axis);
}

Value write_from_axis(Value data, const Box& box, int axis, Value updates) {
  if (axis == std::ssize(box)) return reshape(updates, data.shape());
  const auto [start, count] = box[axis];
  const Value inside =
      write_from_axis(stretch_of(data, axis, start, count), box, axis + 1, updates);
  const Dim end = start + count;
  return concat({stretch_of(data, axis, 0, start), inside,
                 stretch_of(data, axis, end, data.extent(axis) - end)},
                axis);
}

}  // namespace

std::optional<Box> box_of(Value indices, Value data) {
  const std::optional<Tensor> table = tensor_of(indices);
  if (!table || table->count() == 0 || !is_integer(table->type())) return std::nullopt;
  const int64_t depth = table->shape().back();
  const int64_t rows = table->count() / depth;
  const auto coordinate = [&](int64_t row, int64_t axis) {
    const int64_t index = table->integer(row * depth + axis);
    const Dim& extent = data.extent(axis);
    return index < 0 && extent.is_constant() ? index + extent.value() : index;
  };

  // The first and the last row are opposite corners.
  Box box(depth);
  int64_t run = 1;
  for (int64_t axis = depth - 1; axis >= 0; --axis) {
    const int64_t first = coordinate(0, axis);
    const int64_t last = coordinate(rows - 1, axis);
    if (first < 0 || last < first || last >= data.extent(axis).max()) return std::nullopt;
    const int64_t count = last - first + 1;
    if (count > rows / run) return std::nullopt;
    for (int64_t row = 0; row < rows; ++row) {
      if (coordinate(row, axis) != first + row / run % count) return std::nullopt;
    }
    box[axis] = {first, count};
    run *= count;
  }
  return run == rows ? std::optional(box) : std::nullopt;
}

Value read_box(Value data, const Box& box) {
  for (int axis = 0; axis < std::ssize(box); ++axis) {
    data = slice(data, axis, box[axis].start, box[axis].count);
  }
  return data;
}

bool is_much_written(Value data) {
  constexpr size_t kMostPieces = 64;
  std::vector<Value> pieces = {data};
  for (size_t next = 0; next < pieces.size() && pieces.size() <= kMostPieces; ++next) {
    // Where sizes are dynamic, a write leaves slices of the last one's result.
    Value piece = pieces[next];
    if (piece.made_by<Slice>()) piece = piece.node->input(0);
    if (piece.made_by<Concat>())
      pieces.insert(pieces.end(), piece.node->inputs().begin(), piece.node->inputs().end());
  }
  return data.made_by<Scatter>() || pieces.size() > kMostPieces;
}

Value write_box(Value data, const Box& box, Value updates) {
  return write_from_axis(data, box, 0, updates);
}

}  // namespace nnplay::converter
