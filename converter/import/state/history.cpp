#include "converter/import/state/history.h"

#include <algorithm>

#include "converter/import/state/pairs.h"
#include "converter/ir/builder/builder.h"

namespace nnplay::converter {
namespace {

bool is_zero(const Tensor& tensor) {
  return std::ranges::all_of(tensor.bytes(), [](std::byte each) { return each == std::byte{0}; });
}

bool is_worth_a_ring(Value block, const Past& past, int64_t taps) {
  // As measured, in the bytes that a copy moves in that time: a ring's steps, and each of its rows.
  constexpr double kStepsCost = 16384;
  constexpr double kRowCost = 256;
  const int64_t longest = block.extent(past.axis).max();
  if (!past.is_image || longest == 0 || longest > past.moments) return false;
  Shape moment = block.shape();
  moment[past.axis] = 1;
  const auto bytes =
      static_cast<double>(element_count(moment).typical() * size_of(block.element()));
  const auto rows = static_cast<double>(longest) * static_cast<double>(taps + 1);
  return 2 * static_cast<double>(past.moments) * bytes > kStepsCost + rows * (kRowCost + bytes);
}

}  // namespace

Value Histories::with_past(Value block, const Past& past) {
  if (past.moments == 0) return block;
  if (const Value shared = find(block, past, 0, 0)) return shared;

  const Value old = add_history(block, past, past.moments);
  const Value joined = concat({past.is_image ? move_axis(old, -1, 1) : old, block}, past.axis);
  const Value next = moments_of(joined, past.axis, block.extent(past.axis), past.moments);
  write_state(old, past.is_image ? move_axis(next, 1, -1) : next);
  kept_[block].push_back({past, 0, 0, joined});
  return joined;
}

Value Histories::taps_from_ring(Value block, const Past& past, int64_t taps, int64_t dilation) {
  if (!is_worth_a_ring(block, past, taps)) return {};
  if (const Value shared = find(block, past, taps, dilation)) return shared;
  Graph& graph = block.graph();
  const Dim& length = block.extent(past.axis);
  const int64_t size = past.moments + length.max();
  const Value ring = add_history(block, past, size);
  const ReadState& op = *ring.made_by<ReadState>();
  const Value place =
      add_state(graph, {op.index + 1, op.name + ".place", {""}, {1}}, {ElementType::I64, {1}});
  const auto wrapped = [&](Value x) { return apply(MapOp::Mod, x, scalar_like(x, Dim(size))); };

  const int axis = past.axis - 1;
  const Value written = wrapped(place + moments_of(iota(graph, length.max()), 0, 0, length));
  const Value next =
      scatter(ring, reshape(written, joined({length}, Shape(ring.rank() - axis, 1))),
              move_axis(block, 1, -1), along_axis(ring.rank(), axis), ScatterOp::Replace);
  // A negative index counts from the end, which wraps it.
  const Value offsets = iota(graph, taps) * Dim(dilation) - Dim(past.moments);
  const Value read = reshape(unsqueeze(written, {1}) + offsets, {length * taps});
  const Value result = move_axis(take(next, read, axis), -1, 1);
  write_state(ring, next);
  write_state(place, wrapped(place + length));
  kept_[block].push_back({past, taps, dilation, result});
  return result;
}

Value Histories::find(Value block, const Past& past, int64_t taps, int64_t dilation) {
  for (const Kept& kept : kept_[block]) {
    if (kept.past == past && kept.taps == taps && kept.dilation == dilation) return kept.result;
  }
  return {};
}

Value Histories::add_history(Value block, const Past& past, int64_t moments) {
  Graph& graph = block.graph();
  const std::string node = graph.cursor.origins.empty() ? "" : graph.cursor.origins.front();
  Shape shape = block.shape();
  shape[past.axis] = moments;
  if (past.is_image) std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());

  ReadState op{static_cast<int>(state_nodes<ReadState>(graph).size()), node + ".history",
               std::vector<std::string>(shape.size()), shape};
  for (int number = 2; !names_.insert(op.name).second; ++number) {
    op.name = fmt::format("{}.history{}", node, number);
  }
  if (past.fill && !is_zero(*past.fill)) op.first = past.fill;
  for (Dim& extent : op.stored) {
    if (extent.from_data()) {
      refuse(
          "--stream: node \"{}\" needs its earlier inputs, but their size depends on the data; cut "
          "the graph before it with --outputs",
          node);
    }
    if (!extent.is_constant()) extent = graph.add_symbol({.name = op.name + "'s size", .min = 0});
  }
  return add_state(graph, op, {block.element(), shape});
}

Value moments_of(Value x, int axis, const Dim& start, const Dim& count, const Dim& step) {
  if (start == 0 && step == 1 && count == x.extent(axis)) return x;
  TensorType type = x.type();
  type.shape[axis] = count;
  return add_primitive(Slice{axis, start, step}, {x}, type);
}

}  // namespace nnplay::converter
