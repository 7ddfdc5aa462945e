// Makes one layer of two linear ones in a row, where that is less work.
//
//   matmul(matmul(x, v, a), w, b)    =>   matmul(x, v w, a w + b)
//   conv 1x1(conv(x, v, a), w, b)    =>   conv(x, w v, w a + b)
//
// The first has no activation, residual or other consumer. Both have constant weights of their own,
// one group and the same back end; the 1x1 convolution has no stride or padding. A bottleneck stays
// as it is, and so do layers whose product is too much work to fold.
//
// Every sum is rounded differently, so neither layer is hand-written, and the model cannot tell the
// result's last bit or its sign near zero. The weights are of ordinary sizes.
#include "converter/passes/rewriting/exactness.h"
#include "converter/passes/rewriting/rewrite.h"
#include "converter/passes/rewriting/sensitivity.h"

namespace nnplay::converter {
namespace {

/// A layer's weights as [inputs, outputs], if they are its own.
Value matrix_of(const Node& node) {
  const Value weights = node.input(kWeights);
  if (!is_own_constant(weights)) return {};
  const auto* conv = node.as<Conv>();
  if (conv == nullptr) return weights.rank() == 2 ? weights : Value{};
  return conv->groups == 1 ? swap_axes(merge_axes(weights, 1, weights.rank()), 0, 1) : Value{};
}

/// Whether a layer's sums are rounded anyway, and its weights are far from both ends of the range.
bool is_ordinary(const Node& layer) {
  const double largest = magnitudes_of(layer.input(kWeights)).largest;
  return largest >= 1 / kLargestFactor && largest <= kLargestFactor && !is_hand_written(layer);
}

Value collapse(Node& node, const Sensitivity& sensitivity) {
  const auto* conv = node.as<Conv>();
  if (!is_layer_at(node, LayerPrecision::Full) ||
      (conv && conv->window != Window(conv->window.size())))
    return {};
  std::optional<Layer> layer = Layer::making(node.input(kX));
  if (!layer || layer->common.precision != LayerPrecision::Full ||
      layer->op.name() != node.op().name() || layer->inputs[kResidual] ||
      node.input(kX).node->backend != node.backend)
    return {};
  const Value first = matrix_of(*node.input(kX).node);
  const Value second = first ? matrix_of(node) : Value{};
  if (!second) return {};
  const Dim& inputs = first.extent(0);
  const Dim& outputs = second.extent(1);
  if (at_most((inputs + outputs) * first.extent(1), inputs * outputs)) return {};
  if (!is_ordinary(*node.input(kX).node) || !is_ordinary(node) ||
      sensitivity.tells_of_sums(node, kLastBit | kNearZero)) {
    return {};
  }

  Value& weights = layer->inputs[kWeights];
  Value& bias = layer->inputs[kBias];
  const Value product = matmul(first, second);
  if (!is_constant(product)) return {};
  weights =
      conv ? split_axis(swap_axes(product, 0, 1), 1, part_of(weights.shape(), 1, weights.rank()))
           : product;
  if (bias) bias = matmul(bias, second);
  if (const Value last = node.input(kBias)) bias = bias ? bias + last : last;
  layer->inputs[kResidual] = node.input(kResidual);
  layer->type = node.output().type();
  layer->common.activation = as_layer(node)->activation;
  return layer->build();
}

}  // namespace

int64_t collapse_layers(Graph& graph, const Sensitivity& sensitivity) {
  return rewrite(graph, [&](Node& node) { return collapse(node, sensitivity); });
}

}  // namespace nnplay::converter
