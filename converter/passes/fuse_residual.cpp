// Lets a layer add a tensor to its result before it stores it.
//
//   layer(x) + r   =>   layer(x, residual = r)
//
// The layer has no residual, activation or other consumer. r must not make the result larger, and
// must have all its channels. If both terms are such layers, the later takes the earlier.
#include "converter/passes/rewrite.h"

namespace nnplay::converter {
namespace {

Value fuse(Node& node) {
  if (!made_by(node.output(), MapOp::Add)) return {};
  const int later = node.input(0).node->precedes(*node.input(1).node) ? 1 : 0;
  for (const int side : {later, 1 - later}) {
    std::optional<Layer> layer = Layer::making(node.input(side));
    if (!layer || layer->inputs[kResidual] || layer->type != node.output().type()) continue;
    const Value residual = node.input(1 - side);
    const int channel_axis = layer->channel_axis - (node.output().rank() - residual.rank());
    if (channel_axis < 0 ||
        residual.extent(channel_axis) != layer->type.shape[layer->channel_axis]) {
      continue;
    }
    layer->inputs[kResidual] = residual;
    return layer->build();
  }
  return {};
}

}  // namespace

int64_t fuse_residual(Graph& graph) { return rewrite(graph, fuse); }

}  // namespace nnplay::converter
