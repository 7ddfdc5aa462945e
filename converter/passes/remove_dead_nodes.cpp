// Removes the nodes that no output and no check depends on.
#include "converter/passes/passes.h"

namespace nnplay::converter {

int64_t remove_dead_nodes(Graph& graph) {
  int64_t removed = 0;
  for (Node* node : graph.nodes()) removed += std::ssize(graph.prune(*node));
  for (const Node* node : graph.nodes()) {
    for (const auto& subgraph : node->subgraphs) removed += remove_dead_nodes(*subgraph);
  }
  return removed;
}

}  // namespace nnplay::converter
