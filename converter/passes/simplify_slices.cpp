// Undoes a Concat that is only taken apart again, and a Split that is only put together again.
//
//   concat(a, b)[inside b]        =>   b[..]
//   concat(x[i:j], x[j:k], y)     =>   concat(x[i:k], y)
//
// Slices and Concat are along one axis, with a step of 1, and the positions must be provable.
#include <algorithm>
#include <unordered_map>

#include "converter/passes/rewrite.h"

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

}  // namespace

int64_t simplify_slices(Graph& graph) {
  Starts starts;
  return rewrite(graph, [&](Node& node) {
    if (const auto* joint = node.as<Concat>()) return join_adjacent(node, joint->axis);
    return node.as<Slice>() && node.input(0).made_by<Concat>() ? slice_one_part(node, starts)
                                                               : Value{};
  });
}

}  // namespace nnplay::converter
