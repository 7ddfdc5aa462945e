// Takes the bias out of a convolution whose sums may be exact.
//
//   conv(x, w, b)   =>   conv(x, w) + b
//
// A layer starts its sums from the bias, which rounds away a small one: an edge filter with a bias
// of 1e-6 would give 0 on a flat image. So this is done where the weights are hand-written, and the
// model can tell.
#include "converter/passes/rewriting/exactness.h"
#include "converter/passes/rewriting/rewrite.h"
#include "converter/passes/rewriting/sensitivity.h"

namespace nnplay::converter {
namespace {

Value with_bias_last(Node& node, const Sensitivity& sensitivity) {
  const auto* conv = at_full_precision<Conv>(node);
  if (conv == nullptr || conv->activation.op != MapOp::Identity) return {};
  const Value bias = node.input(kBias);
  const Value y = node.output();
  if (!bias || node.input(kResidual) || !is_constant(node.input(kWeights)) ||
      !sensitivity.tells(y, kLastBit | kNearZero) || !is_hand_written(node)) {
    return {};
  }
  return add_primitive(node.op(), {node.input(kX), node.input(kWeights)}, y.type()) +
         per_channel(bias, y.rank());
}

}  // namespace

int64_t add_bias_last(Graph& graph, const Sensitivity& sensitivity) {
  return rewrite(graph, [&](Node& node) { return with_bias_last(node, sensitivity); });
}

}  // namespace nnplay::converter
