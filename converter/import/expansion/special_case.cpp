#include "converter/import/expansion/special_case.h"

#include <algorithm>
#include <functional>

#include "converter/ir/builder/builder.h"
#include "converter/ir/graph/polynomial.h"

namespace nnplay::converter {
namespace {

bool has_only_checks(const Graph& graph) {
  return std::ranges::all_of(graph.sink().control_inputs(),
                             [](const Node* node) { return node->as<Check>() != nullptr; });
}

/// Compares values and nodes where a condition holds.
struct Likeness {
  Dim condition;

  bool match(const Shape& x, const Shape& y) const {
    return std::ranges::equal(x, y, std::bind_front(equal_if, condition));
  }

  bool count_alike(Value x, Value y) const {
    return equal_if(condition, element_count(x.shape()), element_count(y.shape()));
  }

  /// Before the views that leave every element in its place.
  Value unviewed(Value x) const {
    for (;; x = x.node->input(0)) {
      const auto* part = x.made_by<Slice>();
      const bool is_whole =
          part && part->start == 0 && part->step == 1 && match(x.shape(), x.node->input(0).shape());
      if (!is_whole && !x.made_by<Reshape>()) return x;
    }
  }

  /// How `small` broadcasts to `large`: the extents of both, on each axis where that is not 1.
  Shape stretches(Value small, Value large) const {
    Shape extents;
    for (int back = 1; back <= large.rank(); ++back) {
      if (equal_if(condition, large.extent(-back), 1)) continue;
      extents.push_back(large.extent(-back));
      extents.push_back(back <= small.rank() ? small.extent(-back) : 1);
    }
    return extents;
  }

  /// All that a node's result depends on, in row-major order, of the shape of one of its inputs.
  Shape role_of(const Node& node, int input) const {
    const Value x = node.input(input);
    const Value y = node.output();
    if (node.as<Elementwise>() || node.as<Broadcast>()) return stretches(x, y);
    if (node.as<Reduce>()) return stretches(y, x);
    if (const auto* concat = node.as<Concat>()) {
      return {element_count(part_of(x.shape(), concat->axis, x.rank()))};
    }
    const bool by_rows = node.as<Softmax>() || node.as<Norm>() || node.as<Prefix>() ||
                         (node.as<MatMul>() && node.input(kWeights).rank() == 2);
    if (by_rows && input == 0) return {x.extent(-1)};
    return by_rows ? x.shape() : joined(x.shape(), y.shape());
  }

  /// Whether they give the same elements, if they are given the same.
  bool work_alike(const Node& x, const Node& y) const {
    // The axes of these show in their inputs' roles.
    const bool same_op = x.as<Reduce>() && y.as<Reduce>()
                             ? x.as<Reduce>()->op == y.as<Reduce>()->op
                             : (x.as<Concat>() && y.as<Concat>()) || x.op() == y.op();
    if (!same_op || x.inputs().size() != y.inputs().size()) return false;
    for (int i = 0; i < std::ssize(x.inputs()); ++i) {
      if (!x.input(i) != !y.input(i)) return false;
      if (x.input(i) && !match(role_of(x, i), role_of(y, i))) return false;
    }
    return true;
  }
};

}  // namespace

bool equal_if(const Dim& condition, const Dim& x, const Dim& y) {
  if (x == y) return true;
  const Atom* is_zero = atom_of(condition, Atom::Kind::Zero);
  const auto factor = is_zero ? exact_div(x - y, is_zero->operands[0]) : std::nullopt;
  return factor && !factor->from_data();
}

bool same_dims_if(const Dim& condition, Value x, Value y) {
  const auto first = known_dims(x);
  const auto second = known_dims(y);
  return first && second && Likeness{condition}.match(*first, *second);
}

bool is_special_case(const Dim& condition, const Computation& special, const Computation& general) {
  if (!has_only_checks(special.graph) || !has_only_checks(general.graph)) return false;
  const Likeness likeness{condition};
  std::vector<std::pair<Value, Value>> pending;
  pending.reserve(special.results.size());
  for (size_t i = 0; i < special.results.size(); ++i) {
    pending.emplace_back(special.results[i], general.results[i]);
  }
  ValueMap<ValueSet> seen;
  while (!pending.empty()) {
    const auto [viewed_x, viewed_y] = pending.back();
    pending.pop_back();
    // A view's count may equal its source's only by a check that the other side does not make.
    if (!likeness.count_alike(viewed_x, viewed_y)) return false;
    const Value x = likeness.unviewed(viewed_x);
    const Value y = likeness.unviewed(viewed_y);
    if (!seen[x].insert(y).second) continue;
    if (x.element() != y.element() || !likeness.count_alike(x, y)) return false;
    if (x.made_by<Source>() && y.made_by<Source>()) {
      if (special.inputs[x.index] != general.inputs[y.index]) return false;
    } else if (x.made_by<Constant>() && y.made_by<Constant>()) {
      if (!std::ranges::equal(stored_tensor(x).bytes(), stored_tensor(y).bytes())) return false;
    } else if (!same_dims_if(condition, x, y)) {
      if (x.index != y.index || !likeness.work_alike(*x.node, *y.node)) return false;
      for (size_t i = 0; i < x.node->inputs().size(); ++i) {
        if (x.node->input(i)) pending.emplace_back(x.node->input(i), y.node->input(i));
      }
    }
  }
  return true;
}

}  // namespace nnplay::converter
