#include "converter/authoring/definition.h"

#include <algorithm>

#include "converter/base/error.h"
#include "converter/ir/graph/primitives.h"

namespace nnplay::converter {

Definition::Definition(const Node& node, const std::vector<Value>& all_inputs)
    : op(*node.as<OnnxOp>()) {
  const auto captures = std::ssize(node.inputs()) - op.input_count;
  if (captures > 0 && all_inputs.size() != node.inputs().size()) {
    refuse("node \"{}\" takes {} inputs, with what its subgraphs capture, and is given {}",
           node.origins[0], node.inputs().size(), all_inputs.size());
  }
  inputs.assign(all_inputs.begin(), all_inputs.end() - captures);
  for (const auto& [name, attribute] : op.attributes) {
    if (attribute.subgraph < 0) continue;
    const auto first = all_inputs.begin() + (attribute.captures > 0 ? attribute.first_capture : 0);
    bodies[name] = {node.subgraphs[attribute.subgraph], {first, first + attribute.captures}};
  }
}

void Definition::inherit_width(const Node& original) {
  const auto is_kept = [&](size_t index) {
    if (index >= inputs.size() || !inputs[index]) return true;
    const auto* given = inputs[index].made_by<Constant>();
    const auto* own = original.input(index).made_by<Constant>();
    return given != nullptr && own != nullptr && *given == *own;
  };
  op.reads_4_bits = op.reads_4_bits && is_kept(0) && is_kept(op.type == "DequantizeLinear" ? 2 : 3);
}

void Definition::apply_to(Node& node) const {
  OnnxOp joined = op;
  std::vector<Value> all_inputs = inputs;
  joined.input_count = static_cast<int>(inputs.size());
  std::vector<std::shared_ptr<Graph>> subgraphs;
  for (const auto& [name, body] : bodies) {
    if (std::ranges::count(body.captures, Value{}) > 0) {
      refuse("a value that \"{}\" captures cannot be absent", name);
    }
    Attribute& attribute = joined.attributes.at(name);
    attribute.subgraph = static_cast<int>(subgraphs.size());
    attribute.first_capture = static_cast<int>(all_inputs.size());
    attribute.captures = static_cast<int>(body.captures.size());
    subgraphs.push_back(body.graph);
    all_inputs.insert(all_inputs.end(), body.captures.begin(), body.captures.end());
  }
  node.graph().redefine(node, joined, all_inputs);
  node.subgraphs = subgraphs;
}

}  // namespace nnplay::converter
