// The order of the passes. Constant folding is not among them: the builder does it for all.
#include "converter/passes/passes.h"

namespace nnplay::converter {

// Each is a file of that name, and returns how many rewrites it made in one graph.
// clang-format off
#define NNP_PASSES(X) \
  X(remove_dead_nodes) \
  X(merge_common_nodes) \
  X(simplify_arithmetic) \
  X(recognise_activations) \
  X(flatten_channels_last) \
  X(fold_scale_and_bias) \
  X(fuse_residual) \
  X(fuse_activation) \
  X(fuse_maps)
// clang-format on

#define NNP_DECLARE(pass) int64_t pass(Graph& graph);
NNP_PASSES(NNP_DECLARE)

namespace {

int64_t run_everywhere(int64_t (*pass)(Graph&), Graph& graph) {
  int64_t rewrites = pass(graph);
  for (const Node* node : graph.nodes()) {
    for (const auto& subgraph : node->subgraphs) rewrites += run_everywhere(pass, *subgraph);
  }
  return rewrites;
}

}  // namespace

std::map<std::string, int64_t> optimise(Graph& graph) {
  std::map<std::string, int64_t> rewrites;
#define NNP_RUN(pass) rewrites[#pass] += run_everywhere(pass, graph);
  NNP_PASSES(NNP_RUN)
  return rewrites;
}

}  // namespace nnplay::converter
