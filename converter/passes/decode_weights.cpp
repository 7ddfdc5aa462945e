// CodedWeights that no layer has taken over become the float32 constants that they stand for.
#include "converter/builder/quantized.h"
#include "converter/passes/rewrite.h"

namespace nnplay::converter {

int64_t decode_weights(Graph& graph) {
  int64_t count =
      rewrite(graph, [](Node& node) { return node.as<CodedWeights>() ? decoded(node) : Value{}; });
  for (const Node* node : graph.nodes()) {
    for (const auto& subgraph : node->subgraphs) count += decode_weights(*subgraph);
  }
  return count;
}

}  // namespace nnplay::converter
