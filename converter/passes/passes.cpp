// The order of the passes. Constant folding is not among them: the builder does it for all.
#include "converter/passes/passes.h"

namespace nnplay::converter {

// Each is a file of that name, and returns how many rewrites it made in one graph. Patterns are
// recognised before anything folds their parts away. Branches are finished before they are grouped,
// and the grouped layer may then take on more, so two passes come twice.
// clang-format off
#define NNP_PASSES(X) \
  X(remove_dead_nodes) \
  X(merge_common_nodes) \
  X(simplify_slices) \
  X(simplify_arithmetic) \
  X(delay_dequantize) \
  X(finish_integer_sums) \
  X(recognise_activations) \
  X(recognise_norms) \
  X(recognise_softmax) \
  X(recognise_attention) \
  X(gather_one_hot) \
  X(merge_padding) \
  X(norm_channels_last) \
  X(hoist_functions) \
  X(fold_into_table) \
  X(fold_into_norm) \
  X(flatten_channels_last) \
  X(fold_scale_and_bias) \
  X(fuse_activation) \
  X(group_convolutions) \
  X(fold_scale_and_bias) \
  X(fold_into_next_layer) \
  X(collapse_layers) \
  X(fuse_residual) \
  X(make_affine) \
  X(fuse_activation) \
  X(make_integer_layers) \
  X(hoist_quantize) \
  X(decode_weights) \
  X(merge_products) \
  X(repeat_channels) \
  X(fold_shuffles)

// These hide layers and functions from the others, and from the quantiser.
#define NNP_LAST_PASSES(X) \
  X(scale_weights) \
  X(repeat_dequantize) \
  X(fuse_maps)
// clang-format on

#define NNP_DECLARE(pass) int64_t pass(Graph& graph);
NNP_PASSES(NNP_DECLARE)  // NOLINT(readability-redundant-declaration)
NNP_LAST_PASSES(NNP_DECLARE)

namespace {

/// No pass adds or removes a subgraph.
std::vector<Graph*> graphs_in(Graph& graph) {
  std::vector<Graph*> graphs = {&graph};
  for (const Node* node : graph.nodes()) {
    for (const auto& subgraph : node->subgraphs) {
      const std::vector<Graph*> inner = graphs_in(*subgraph);
      graphs.insert(graphs.end(), inner.begin(), inner.end());
    }
  }
  return graphs;
}

}  // namespace

#define NNP_RUN(pass) \
  for (Graph * each : graphs) rewrites[#pass] += pass(*each);

void optimise(Graph& graph, Rewrites& rewrites) {
  const std::vector<Graph*> graphs = graphs_in(graph);
  NNP_PASSES(NNP_RUN)
}

void run_last_passes(Graph& graph, Rewrites& rewrites) {
  const std::vector<Graph*> graphs = graphs_in(graph);
  NNP_LAST_PASSES(NNP_RUN)
}

}  // namespace nnplay::converter
