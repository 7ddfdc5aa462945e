#include "converter/ir/builder/settle.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

namespace nnplay::converter {
namespace {

/// Such a node may define a symbol or guard those after it, so none of them may overtake it.
bool has_effect(const Node& node) { return node.output_count() == 0 || !node.subgraphs.empty(); }

std::vector<Node*> depth_first(const std::vector<Node*>& nodes, const std::vector<Value>& results) {
  std::unordered_set<const Node*> waiting(nodes.begin(), nodes.end());
  std::vector<Node*> order;
  const auto visit = [&](Node* root) {
    std::vector<std::pair<Node*, size_t>> path;
    if (waiting.erase(root) != 0) path.emplace_back(root, 0);
    while (!path.empty()) {
      auto& [node, next] = path.back();
      if (next == node->inputs().size()) {
        order.push_back(node);
        path.pop_back();
      } else if (Node* input = node->input(next++).node; waiting.erase(input) != 0) {
        path.emplace_back(input, 0);
      }
    }
  };
  for (Node* node : nodes) {
    if (has_effect(*node)) visit(node);
  }
  for (const Value result : results) visit(result.node);
  for (Node* node : nodes) visit(node);
  return order;
}

}  // namespace

void settle_order(Graph& graph, const Node* last_old, const std::vector<Value>& results) {
  std::vector<Node*> nodes;
  for (Node* node = graph.cursor.before->previous(); node != last_old; node = node->previous()) {
    nodes.push_back(node);
  }
  if (nodes.size() < 2) return;
  std::reverse(nodes.begin(), nodes.end());
  const std::vector<Node*> order = depth_first(nodes, results);
  if (order == nodes) return;

  // The edges are made anew, so that each value's uses come in the new order too.
  std::vector<std::pair<Use, Value>> edges;
  for (Node* node : order) {
    for (int i = 0; i < std::ssize(node->inputs()); ++i) {
      edges.emplace_back(Use{node, i}, node->input(i));
      graph.update_edge({node, i}, {});
    }
  }
  for (Node* node : order) graph.move_before(*node, *graph.cursor.before);
  for (const auto& [use, value] : edges) graph.update_edge(use, value);
}

}  // namespace nnplay::converter
