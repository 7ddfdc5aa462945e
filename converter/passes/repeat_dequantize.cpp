// Lets each element-wise function read bytes for itself, so that no floats are stored for it.
//
//   d = dequantize(b), f(d), g(d)   =>   f(dequantize(b)), g(dequantize(b))
//
// fuse_maps then joins each copy to its function.
#include <algorithm>

#include "converter/ir/builder/quantized.h"
#include "converter/passes/rewriting/rewrite.h"

namespace nnplay::converter {
namespace {

Value with_dequantize_repeated(Node& node) {
  if (!node.as<Elementwise>()) return {};
  std::vector<Value> operands = node.inputs();
  for (const Value input : node.inputs()) {
    const std::optional<Coded> x = as_dequantized(input);
    const auto is_own = [&](const Use& use) { return use.node == &node; };
    if (x && input.shape() == node.output().shape() && !std::ranges::all_of(input.uses(), is_own)) {
      std::ranges::replace(operands, input, dequantize(x->value, x->params));
    }
  }
  if (operands == node.inputs()) return {};
  return add_primitive(node.op(), operands, node.output().type());
}

}  // namespace

int64_t repeat_dequantize(Graph& graph) { return rewrite(graph, with_dequantize_repeated); }

}  // namespace nnplay::converter
