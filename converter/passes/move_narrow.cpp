// Moves 16-bit floats as they are, where they were widened only to be moved.
//
//   half(view(float(x)))              =>   view(x)           Reshape, Transpose, Slice, Broadcast
//   half(concat(float(x), float(y)))  =>   concat(x, y)
//   half(gather(float(x)))            =>   gather(x)
//
// A constant may stand in the place of a widened value, as a Pad's fill does.
#include "converter/passes/rewriting/rewrite.h"

namespace nnplay::converter {
namespace {

/// A longer way is not followed, or a graph could exhaust the stack.
constexpr int kLongestMove = 16;

/// x in the narrow `type`, if that takes no arithmetic.
Value narrowed(Value x, ElementType type, int distance) {
  if (made_by(x, MapOp::Cast) != nullptr && x.node->input(0).element() == type) {
    return x.node->input(0);
  }
  if (uniform_value(x)) return cast(x, type);
  const Node& node = *x.node;
  const bool moves = node.as<Reshape>() || node.as<Transpose>() || node.as<Slice>() ||
                     node.as<Broadcast>() || node.as<Concat>() || node.as<Gather>();
  if (!moves || distance == kLongestMove || !has_one_use(x)) return {};
  std::vector<Value> inputs = node.inputs();
  for (size_t i = 0; i < (node.as<Concat>() ? inputs.size() : 1); ++i) {
    inputs[i] = narrowed(inputs[i], type, distance + 1);
    if (!inputs[i]) return {};
  }
  return add_primitive(node.op(), inputs, {type, x.shape()});
}

}  // namespace

int64_t move_narrow(Graph& graph) {
  return rewrite(graph, [](Node& node) {
    const Value y = node.output();
    const bool narrows = made_by(y, MapOp::Cast) != nullptr && is_float(y.element()) &&
                         size_of(y.element()) == 2 && node.input(0).element() == ElementType::F32;
    return narrows ? narrowed(node.input(0), y.element(), 0) : Value{};
  });
}

}  // namespace nnplay::converter
