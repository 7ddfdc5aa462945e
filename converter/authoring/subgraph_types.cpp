#include "converter/authoring/subgraph_types.h"

#include <algorithm>

namespace nnplay::converter {
namespace {

/// Each includes those before it.
enum class Outdated { Nothing, Extents, Rank, Element };

Outdated outdated_by(const Declaration& before, const Declaration& now) {
  if (before == now || !before.shape) return Outdated::Nothing;
  if (!now.shape) return Outdated::Rank;
  if (before.onnx_type != now.onnx_type) return Outdated::Element;
  return before.shape->size() == now.shape->size() ? Outdated::Extents : Outdated::Rank;
}

void drop_from(std::vector<Declaration>& declarations, size_t first, Outdated outdated) {
  for (size_t i = first; i < declarations.size(); ++i) {
    Declaration& declaration = declarations[i];
    if (declaration.kind != "tensor") continue;
    if (declaration.shape) std::ranges::fill(*declaration.shape, Declaration::Axis{});
    if (outdated >= Outdated::Rank) declaration.shape.reset();
    if (outdated == Outdated::Element) declaration = {.name = declaration.name};
  }
}

/// The node must not share its subgraphs.
void drop_within(Node& node, Outdated outdated) {
  if (node.subgraphs.empty()) return;
  OnnxOp op = *node.as<OnnxOp>();
  // The count and the condition of a Loop never change.
  const bool is_loop = op.type == "Loop";
  for (auto& [name, attribute] : op.attributes) {
    drop_from(attribute.inputs, is_loop ? 2 : 0, outdated);
    drop_from(attribute.outputs, is_loop ? 1 : 0, outdated);
  }
  node.graph().redefine(node, op, node.inputs());
  for (const auto& subgraph : node.subgraphs) {
    for (Node* inner : subgraph->nodes()) drop_within(*inner, outdated);
  }
}

}  // namespace

SubgraphTypes::SubgraphTypes(const std::set<Node*>& holders, const Types& types) : types_(types) {
  for (Node* node : holders) {
    if (!node->subgraphs.empty()) holders_.push_back({node, node->subgraphs, around(*node)});
  }
}

std::vector<Declaration> SubgraphTypes::around(const Node& node) const {
  std::vector<Declaration> declarations;
  for (const std::vector<Value>& values : {node.outputs(), node.inputs()}) {
    for (const Value value : values) declarations.push_back(types_.declare(value, ""));
  }
  return declarations;
}

void SubgraphTypes::drop_outdated() const {
  for (const auto& [node, subgraphs, before] : holders_) {
    // A subgraph that has just been set has brought its own declarations.
    if (!std::ranges::is_permutation(node->subgraphs, subgraphs)) continue;
    const std::vector<Declaration> now = around(*node);
    Outdated outdated = Outdated::Nothing;
    for (size_t i = 0; i < std::min(before.size(), now.size()); ++i) {
      outdated = std::max(outdated, outdated_by(before[i], now[i]));
    }
    if (outdated == Outdated::Nothing) continue;
    for (auto& subgraph : node->subgraphs) subgraph = copy_graph(*subgraph).graph;
    drop_within(*node, outdated);
  }
}

}  // namespace nnplay::converter
