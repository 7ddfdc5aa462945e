#include "converter/import/expansion/scope.h"

#include "converter/import/expansion/subgraphs.h"

namespace nnplay::converter {

Operand Scope::operand(Value value) {
  if (outer == nullptr || operands.contains(value)) return operands.at(value);
  const Operand inside = pass_into(graph, {outer->operand(value)}, passed)[0];
  // A constant is made anew for each use, since the node may go with an attempt that is given up.
  if (inside.value.made_by<Source>()) operands[value] = inside;
  return inside;
}

std::vector<Operand> Scope::inputs_of(const Node& node) {
  std::vector<Operand> list;
  for (const Value input : node.inputs()) list.push_back(input ? operand(input) : Operand{});
  return list;
}

}  // namespace nnplay::converter
