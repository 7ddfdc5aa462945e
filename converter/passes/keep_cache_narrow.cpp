// Leaves a cache of 16-bit floats as it is, where it would be widened and rounded whole in each
// run.
//
//   state = half(concat(float(state), x))   =>   state = concat(state, half(x))       append_halves
//   attention(q, float(k), float(v))        =>   attention(q, k, v) attend_to_halves
//
// After the first, the Concat's other readers see x as the cache holds it. The second takes
// float16 only, under any views.
#include <algorithm>

#include "converter/ir/graph/sequence_primitives.h"
#include "converter/ir/graph/state_primitives.h"
#include "converter/passes/passes.h"
#include "converter/passes/rewriting/rewrite.h"

namespace nnplay::converter {
namespace {

/// What `x` is a Cast of, if that is a 16-bit float.
Value before_widening(Value x) {
  const Value source = made_by(x, MapOp::Cast) != nullptr ? x.node->input(0) : Value{};
  return source && is_float(source.element()) && size_of(source.element()) == 2 ? source : Value{};
}

Value append_as_halves(const Node& node) {
  const Value state = node.as<Concat>() ? before_widening(node.input(0)) : Value{};
  if (!state.made_by<ReadState>()) return {};
  const Value next =
      state_nodes<WriteState>(node.graph())[state.made_by<ReadState>()->index]->input(0);
  if (made_by(next, MapOp::Cast) == nullptr || next.node->input(0) != node.output()) return {};
  std::vector<Value> parts = {state};
  for (size_t i = 1; i < node.inputs().size(); ++i)
    parts.push_back(cast(node.input(i), state.element()));
  return cast(add_primitive(node.op(), parts, next.type()), node.output().element());
}

/// `x` in float16, if it is a view of that.
Value as_halves(Value x) {
  const Value widened = under_views(x);
  const Value source = before_widening(widened);
  if (x == widened) return source && source.element() == ElementType::F16 ? source : Value{};
  const Value inner = source ? as_halves(x.node->input(0)) : Value{};
  return inner ? add_primitive(x.node->op(), {inner}, {inner.element(), x.shape()}) : Value{};
}

}  // namespace

int64_t append_halves(Graph& graph) { return rewrite(graph, append_as_halves); }

int64_t attend_to_halves(Graph& graph) {
  return rewrite(graph, [](Node& node) -> Value {
    if (!node.as<Attention>()) return {};
    std::vector<Value> inputs = node.inputs();
    for (const int input : {Attention::kKeys, Attention::kValues}) {
      inputs[input] = as_halves(inputs[input]);
      if (!inputs[input]) return {};
    }
    return add_primitive(node.op(), inputs, node.output().type());
  });
}

}  // namespace nnplay::converter
