// Lets a layer add a tensor to its result before it stores it.
//
//   layer(x) + r   =>   layer(x, residual = r)
//
// The layer has no residual, activation or other consumer. r must not make the result larger, and
// must have all its channels. If both terms are such layers, the later takes the earlier. A product
// may also be behind a reshape that splits its rows, which an r that may broadcast cannot cross.
//
// A long sum takes r in before its last terms, so r stays apart where the model can tell.
#include "converter/passes/rewriting/rewrite.h"
#include "converter/passes/rewriting/sensitivity.h"

namespace nnplay::converter {
namespace {

std::optional<Layer> layer_making(Value value) {
  if (!value.made_by<Reshape>()) return Layer::making(value);
  const Value flat = value.node->input(0);
  std::optional<Layer> layer = Layer::making(flat);
  if (!layer || !has_one_use(value) || flat.rank() != 2 || value.rank() <= 2 ||
      flat.extent(1) != value.extent(-1)) {
    return std::nullopt;
  }
  layer->inputs[kX] = split_axis(layer->inputs[kX], 0, part_of(value.shape(), 0, value.rank() - 1));
  layer->type = value.type();
  layer->channel_axis = value.rank() - 1;
  return layer;
}

Value with_residual_fused(Node& node, const Sensitivity& sensitivity) {
  if (!made_by(node.output(), MapOp::Add) || sensitivity.tells(node.output(), kLastBit | kNearZero))
    return {};
  const int later = node.input(0).node->precedes(*node.input(1).node) ? 1 : 0;
  for (const int side : {later, 1 - later}) {
    std::optional<Layer> layer = layer_making(node.input(side));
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

int64_t fuse_residual(Graph& graph, const Sensitivity& sensitivity) {
  return rewrite(graph, [&](Node& node) { return with_residual_fused(node, sensitivity); });
}

}  // namespace nnplay::converter
