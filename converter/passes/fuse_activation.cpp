// Lets a layer apply a function to its result before it stores it.
//
//   f(layer(x))   =>   layer(x, activation = f)
//
// f is any floating-point function of one operand but Quantize, which stays beside its Cast. The
// layer has no activation or other consumer.
//
// A layer flushes denormals, bar those that lower/denormals.cpp foresees. So an f that can shrink
// an ordinary number to one stays apart where the model can tell that from zero.
#include <cmath>

#include "converter/passes/rewriting/rewrite.h"
#include "converter/passes/rewriting/sensitivity.h"

namespace nnplay::converter {
namespace {

bool shrinks(const Elementwise& function) {
  const bool scales =
      function.op == MapOp::Affine || function.op == MapOp::LeakyRelu || function.op == MapOp::Elu;
  return function.op == MapOp::Reciprocal || (scales && std::abs(function.alpha) < 1);
}

Value with_activation_fused(Node& node, const Sensitivity& sensitivity) {
  const auto* function = node.as<Elementwise>();
  if (function == nullptr || !is_activation(function->op) || function->op == MapOp::Quantize) {
    return {};
  }
  std::optional<Layer> layer = Layer::making(node.input(0));
  if (!layer || (shrinks(*function) && sensitivity.tells(node.output(), kNearZero))) return {};
  layer->common.activation = *function;
  return layer->build();
}

}  // namespace

int64_t fuse_activation(Graph& graph, const Sensitivity& sensitivity) {
  return rewrite(graph, [&](Node& node) { return with_activation_fused(node, sensitivity); });
}

}  // namespace nnplay::converter
