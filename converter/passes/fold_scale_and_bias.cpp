// Folds arithmetic with a constant for each channel, such as BatchNormalization, into the layer
// before it.
//
//   layer(x, w, b) + c   =>   layer(x, w, b + c)         and likewise -
//   layer(x, w, b) * c   =>   layer(x, w * c, b * c)     and likewise /
//
// The layer has no activation and no other consumer. A scale also needs constant weights, finite
// factors and no residual, which it would miss. The weights are never changed in place, and ones
// that are shared are not copied for the sake of a scale.
#include <algorithm>
#include <cmath>

#include "converter/passes/rewrite.h"

namespace nnplay::converter {
namespace {

bool is_shared(Value weights) {
  for (; is_view(*weights.node); weights = weights.node->input(0)) {
    if (!has_one_use(weights)) return true;
  }
  return !has_one_use(weights);
}

bool scale(Layer& layer, Value factors) {
  Value& weights = layer.inputs[kWeights];
  Value& bias = layer.inputs[kBias];
  const std::vector<double> numbers = tensor_of(factors)->reals();
  if (layer.inputs[kResidual] || !is_constant(weights) || is_shared(weights) ||
      !std::all_of(numbers.begin(), numbers.end(), [](double x) { return std::isfinite(x); })) {
    return false;
  }
  // A convolution's weights have the output channels first, and a product's last.
  weights = weights * (layer.op.as<Conv>() ? per_channel(factors, weights.rank() + 1) : factors);
  if (bias) bias = bias * factors;
  return true;
}

Value fold(Node& node) {
  const auto* function = node.as<Elementwise>();
  if (function == nullptr || function->op < MapOp::Add || function->op > MapOp::Div) return {};
  const MapOp op = function->op;
  for (int side = 0; side < (op == MapOp::Add || op == MapOp::Mul ? 2 : 1); ++side) {
    std::optional<Layer> layer = Layer::making(node.input(side));
    const Value vector = layer ? layer->channel_vector(node.input(1 - side)) : Value{};
    if (!vector) continue;
    if (op == MapOp::Add || op == MapOp::Sub) {
      Value& bias = layer->inputs[kBias];
      const Value term = op == MapOp::Add ? vector : -vector;
      bias = bias ? bias + term : term;
    } else if (!scale(*layer, op == MapOp::Mul ? vector : 1.0 / vector)) {
      continue;
    }
    return layer->build();
  }
  return {};
}

}  // namespace

int64_t fold_scale_and_bias(Graph& graph) { return rewrite(graph, fold); }

}  // namespace nnplay::converter
