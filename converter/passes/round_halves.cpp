// Rounds to float16 or bfloat16 the results that the model declares so, where it can tell.
//
//   y = f(x), declared float16   =>   y = float32(float16(f(x)))
//
// Such results are computed in float32, which is faster and closer to the real numbers. But IsInf
// and IsNaN must see each overflow that they depend on, and a comparison, a Floor or an integer
// Cast must see the number that the model means. This keeps the meaning and speeds nothing up, so
// it runs once, before the passes, whether or not they do.
#include <algorithm>
#include <utility>

#include "converter/passes/passes.h"
#include "converter/passes/rewriting/rewrite.h"
#include "converter/passes/rewriting/sensitivity.h"

namespace nnplay::converter {
namespace {

void round_after(Node& node, Node& next, const Sensitivity& sensitivity) {
  Graph& graph = node.graph();
  for (const Value y : node.outputs()) {
    if (y.element() != ElementType::F32 || !sensitivity.tells(y, kLastBit | kOverflow)) continue;
    // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): the Cast adds a use
    const std::vector<Use> uses = y.uses();
    graph.cursor = {&next, node.origins};
    const Value rounded = cast(cast(y, node.declared), ElementType::F32);
    std::swap(rounded.node->output_name(rounded.index), node.output_name(y.index));
    for (const Use& use : uses) graph.update_edge(use, rounded);
  }
  graph.cursor = {&graph.sink(), {}};
}

bool has_halves(const Graph* graph) {
  return std::ranges::any_of(graph->nodes(),
                             [](const Node* node) { return node->declared != ElementType::None; });
}

}  // namespace

void round_halves(Graph& graph) {
  if (std::ranges::none_of(graphs_in(graph), has_halves)) return;
  // A dead comparison tells nothing.
  remove_dead_nodes(graph);
  const Sensitivity sensitivity(graph);
  for (Graph* each : graphs_in(graph)) {
    const std::vector<Node*> nodes = each->nodes();
    for (size_t at = 0; at < nodes.size(); ++at) {
      if (nodes[at]->declared == ElementType::None) continue;
      round_after(*nodes[at], at + 1 < nodes.size() ? *nodes[at + 1] : each->sink(), sensitivity);
    }
  }
}

}  // namespace nnplay::converter
