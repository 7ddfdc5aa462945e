// The order of the passes. Constant folding is not among them: the builder does it for all.
#include "converter/passes/passes.h"

#include "converter/base/progress.h"
#include "converter/passes/rewriting/rewrite.h"
#include "converter/passes/rewriting/sensitivity.h"

namespace nnplay::converter {

// Nearly each is a file of that name, and returns how many rewrites it made in one graph.
// Patterns are recognised before anything folds their parts away. Branches are finished before they
// are grouped, and the grouped layer may then take on more, so two passes come twice. Those marked
// S would change some roundings, and are told where the model is sensitive to that.
// clang-format off
#define NNP_PASSES(X, S) \
  X(remove_dead_nodes) \
  X(merge_common_nodes) \
  X(recognise_atan2) \
  X(append_halves) \
  X(simplify_slices) \
  S(simplify_arithmetic) \
  X(delay_dequantize) \
  X(finish_integer_sums) \
  S(recognise_activations) \
  S(recognise_norms) \
  X(recognise_softmax) \
  X(recognise_attention) \
  X(share_key_heads) \
  X(gather_one_hot) \
  X(merge_padding) \
  X(norm_channels_last) \
  S(add_bias_last) \
  X(hoist_functions) \
  X(fold_into_table) \
  S(fold_into_norm) \
  X(flatten_channels_last) \
  S(fold_scale_and_bias) \
  S(fuse_activation) \
  X(group_convolutions) \
  S(fold_scale_and_bias) \
  S(fold_into_next_layer) \
  S(collapse_layers) \
  S(fuse_residual) \
  X(make_affine) \
  S(fuse_activation) \
  X(make_integer_layers) \
  X(hoist_quantize) \
  X(decode_weights) \
  X(merge_products) \
  X(repeat_channels) \
  X(fold_shuffles)

// These hide layers and functions from the others, and from the quantiser.
#define NNP_LAST_PASSES(X, S) \
  S(scale_weights) \
  X(repeat_dequantize) \
  X(split_pools) \
  X(move_narrow) \
  X(share_coded_tables) \
  X(fuse_maps)
// clang-format on

#define NNP_DECLARE(pass) int64_t pass(Graph& graph);
#define NNP_DECLARE_S(pass) int64_t pass(Graph& graph, const Sensitivity& sensitivity);
NNP_PASSES(NNP_DECLARE, NNP_DECLARE_S)  // NOLINT(readability-redundant-declaration)
NNP_LAST_PASSES(NNP_DECLARE, NNP_DECLARE_S)

#define NNP_RUN(pass)           \
  ProgressInForce::heartbeat(); \
  for (Graph * each : graphs) rewrites[#pass] += pass(*each);
#define NNP_RUN_S(pass)                                                      \
  {                                                                          \
    const Sensitivity sensitivity(graph);                                    \
    for (Graph * each : graphs) rewrites[#pass] += pass(*each, sensitivity); \
  }

void optimise(Graph& graph, Rewrites& rewrites) {
  const std::vector<Graph*> graphs = graphs_in(graph);
  NNP_PASSES(NNP_RUN, NNP_RUN_S)
}

void run_last_passes(Graph& graph, Rewrites& rewrites) {
  const std::vector<Graph*> graphs = graphs_in(graph);
  NNP_LAST_PASSES(NNP_RUN, NNP_RUN_S)
}

}  // namespace nnplay::converter
