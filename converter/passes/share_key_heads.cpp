// Undoes the copy that exporters make to give each head of queries keys and values of its own.
//
//   attention(q, repeat(k), repeat(v))   =>   attention(q in groups, k, v)
//
// `repeat` broadcasts [batch, group, 1, key, size] along its third axis, and merges that with the
// second. Both are repeated alike.
#include "converter/ir/graph/sequence_primitives.h"
#include "converter/passes/rewriting/rewrite.h"

namespace nnplay::converter {
namespace {

constexpr int kGroupedRank = 5;

/// The broadcast that `x` merges, if it is such a repetition.
Value repeated_heads(Value x) {
  if (x.rank() != kGroupedRank - 1) return {};
  if (x.made_by<Broadcast>()) {
    // A mask whose extents have symbols of their own has stretched it to those.
    const Value inner = repeated_heads(x.node->input(0));
    if (!inner || x.node->input(0).extent(1) != x.extent(1)) return {};
    const Shape shape = {x.extent(0), inner.extent(1), inner.extent(2), x.extent(2), x.extent(3)};
    return add_primitive(Broadcast{}, {inner}, {x.element(), shape});
  }
  if (!x.made_by<Reshape>()) return {};
  const Value grouped = x.node->input(0);
  if (grouped.rank() != kGroupedRank || !grouped.made_by<Broadcast>()) return {};
  const Shape& shape = grouped.shape();
  return x.shape() == Shape{shape[0], shape[1] * shape[2], shape[3], shape[4]} ? grouped : Value{};
}

Value in_groups_of_heads(const Node& node) {
  const Value k = repeated_heads(node.input(Attention::kKeys));
  const Value v = repeated_heads(node.input(Attention::kValues));
  if (!k || !v || node.output().rank() != kGroupedRank - 1) return {};
  const Shape groups = part_of(k.shape(), 1, 3);
  const Dim heads = element_count(groups);
  if (groups != part_of(v.shape(), 1, 3) || node.output().extent(1) != heads) return {};

  std::vector<Value> inputs = node.inputs();
  for (Value& x : inputs) {
    if (!x || x.rank() < 3) continue;
    if (x.extent(-3) != heads && x.extent(-3) != 1) return {};
    x = split_axis(x, -3, x.extent(-3) == heads ? groups : Shape{1, 1});
  }
  inputs[Attention::kKeys] = k;
  inputs[Attention::kValues] = v;
  const Value y = node.output();
  const Shape shape = joined(joined({y.extent(0)}, groups), part_of(y.shape(), 2, 4));
  return reshape(add_primitive(node.op(), inputs, {y.element(), shape}), y.shape());
}

}  // namespace

int64_t share_key_heads(Graph& graph) {
  return rewrite(
      graph, [](Node& node) { return node.as<Attention>() ? in_groups_of_heads(node) : Value{}; });
}

}  // namespace nnplay::converter
