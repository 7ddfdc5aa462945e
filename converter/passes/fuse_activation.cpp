// Lets a layer apply a function to its result before it stores it.
//
//   f(layer(x))   =>   layer(x, activation = f)
//
// f is any floating-point function of one operand but Quantize, which stays beside its Cast. The
// layer has no activation or other consumer.
#include "converter/passes/rewrite.h"

namespace nnplay::converter {
namespace {

Value with_activation_fused(Node& node) {
  const auto* function = node.as<Elementwise>();
  if (function == nullptr || !is_activation(function->op) || function->op == MapOp::Quantize) {
    return {};
  }
  std::optional<Layer> layer = Layer::making(node.input(0));
  if (!layer) return {};
  layer->set_activation(*function);
  return layer->build();
}

}  // namespace

int64_t fuse_activation(Graph& graph) { return rewrite(graph, with_activation_fused); }

}  // namespace nnplay::converter
