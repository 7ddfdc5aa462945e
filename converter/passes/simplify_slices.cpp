// Undoes a Concat that is only taken apart again, and a Split that is only put together again, and
// keeps layers from computing what is only sliced away.
//
//   concat(a, b)[inside b]        =>   b[..]
//   concat(x[i:j], x[j:k], y)     =>   concat(x[i:k], y)
//   f(x w)[rows]                  =>   f(x[rows] w)
//   pool(f(conv(x)))              =>   pool(f(conv(x, without the pixels past the last window)))
//
// With a Concat, slices are along its axis, with a step of 1, and the positions must be provable.
#include <unordered_map>

#include "converter/passes/rewriting/rewrite.h"
#include "converter/passes/rewriting/trimming.h"

namespace nnplay::converter {
namespace {

/// For each Concat that is sliced, where its parts start.
using Starts = std::unordered_map<const Node*, std::vector<Dim>>;

const Slice* run_along(Value value, int axis) {
  const auto* run = value.made_by<Slice>();
  return run != nullptr && run->axis == axis && run->step == 1 ? run : nullptr;
}

Value slice_one_part(const Node& node, Starts& known) {
  const Node& joint = *node.input(0).node;
  const int axis = joint.as<Concat>()->axis;
  const Slice* run = run_along(node.output(), axis);
  if (run == nullptr) return {};
  std::vector<Dim>& starts = known[&joint];
  if (starts.empty()) {
    starts.emplace_back(0);
    for (const Value part : joint.inputs()) starts.push_back(starts.back() + part.extent(axis));
  }
  // Typical sizes find the one part worth a proof.
  const auto next = std::partition_point(
      starts.begin() + 1, starts.end() - 1,
      [&](const Dim& start) { return start.typical() <= run->start.typical(); });
  const Dim count = node.output().extent(axis);
  if (!at_most(next[-1], run->start) || !at_most(run->start + count, *next)) return {};
  return slice(joint.input(next - starts.begin() - 1), axis, run->start - next[-1], count);
}

Value join_adjacent(const Node& node, int axis) {
  std::vector<Value> parts;
  for (const Value part : node.inputs()) {
    const Slice* before = parts.empty() ? nullptr : run_along(parts.back(), axis);
    const Slice* after = run_along(part, axis);
    if (before && after && parts.back().node->input(0) == part.node->input(0) &&
        before->start + parts.back().extent(axis) == after->start) {
      parts.back() = slice(part.node->input(0), axis, before->start,
                           parts.back().extent(axis) + part.extent(axis));
    } else {
      parts.push_back(part);
    }
  }
  return parts.size() < node.inputs().size() ? concat(parts, axis) : Value{};
}

Value pool_less(const Node& node, Pool pool, Trimming& trimming) {
  Value x = node.input(0);
  for (int axis = 2; axis < x.rank(); ++axis) {
    WindowAxis& window = pool.window[axis - 2];
    const Dim reach =
        (node.output().extent(axis) - 1) * window.stride + window.span() - window.pad_before;
    if (!at_most(1, reach) || !at_most(reach + 1, x.extent(axis))) continue;
    if (const Value part = trimming.part_of(x, {axis, 0, 1}, reach)) {
      x = part;
      window.pad_after = 0;
    }
  }
  return x == node.input(0) ? Value{} : trimming.copy(node, pool, {x}, node.output().type());
}

}  // namespace

int64_t simplify_slices(Graph& graph) {
  Starts starts;
  Trimming trimming;
  const int64_t count = rewrite(graph, [&](Node& node) -> Value {
    if (const auto* joint = node.as<Concat>()) return join_adjacent(node, joint->axis);
    const Value x = node.input(0);
    const auto* part = node.as<Slice>();
    if (part != nullptr && x.made_by<Concat>()) return slice_one_part(node, starts);
    if (!x || !has_one_use(x)) return {};
    if (part != nullptr) return trimming.part_of(x, *part, node.output().extent(part->axis));
    const auto* pool = node.as<Pool>();
    return pool != nullptr ? pool_less(node, *pool, trimming) : Value{};
  });
  trimming.restore_origins();
  return count;
}

}  // namespace nnplay::converter
