// Folded batch normalisation can leave one channel a hundred times the size of another.
//
//   second(f(first(x, v)), w)   =>   second(f(first(x, v * s)), w / s),   with an s for each
//   channel
//
// f must commute with scaling, and only layers may read its result. Since weights have a scale for
// each output, this costs the first layer nothing, nor a second that is depthwise. Any other shares
// the unevenness equally between its x and its weights. Each s is a power of two, which is exact.
//
// f may also be a Relu with a ceiling. Channels are then only raised, and not as far as the
// largest, so the ceiling cuts off nothing that the range of the bytes would not. Where the
// result then stays in float32, nothing would, so the ceiling is put back where it was.
#include "converter/quantize/equalize.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_map>
#include <unordered_set>

#include "converter/passes/rewriting/rewrite.h"

namespace nnplay::converter {
namespace {

/// A channel that is silent on the samples may not be on other inputs, so none counts as smaller
/// than this part of the largest.
constexpr double kLeastShare = 1.0 / 128;
/// For the same reason, a channel is raised only to this part of the largest.
constexpr double kMargin = 0.7;

using Factors = std::vector<double>;

bool commutes_with_scaling(const Node& layer) {
  const auto& [op, alpha, beta] = as_layer(layer)->activation;
  return !layer.input(kResidual) && (op == MapOp::Identity || op == MapOp::LeakyRelu ||
                                     (op == MapOp::Clamp && alpha == 0 && beta > 0));
}

bool has_ceiling(const Node& layer) {
  const Elementwise& activation = as_layer(layer)->activation;
  return activation.op == MapOp::Clamp && std::isfinite(activation.beta);
}

std::vector<Observation> scalable_values(const Graph& graph) {
  std::unordered_set<const Node*> layers;
  for (const LayerChoice& layer : find_layers(graph)) {
    const bool own = is_own_constant(layer.node->input(kWeights));
    if (own && layer.reason.empty()) layers.insert(layer.node);
  }
  std::vector<Observation> values;
  for (const Node* node : graph.nodes()) {
    if (!layers.contains(node) || !commutes_with_scaling(*node)) continue;
    const auto undoes = [&](const Use& use) {
      return layers.contains(use.node) && use.input == kX &&
             channel_axis_of(*use.node) == channel_axis_of(*node);
    };
    if (std::ranges::all_of(node->output().uses(), undoes)) {
      values.push_back({node->output(), channel_axis_of(*node)});
    }
  }
  return values;
}

/// A layer's weights as [groups, outputs of each, channels of each, taps], and back.
Value grouped(const Node& layer, Value weights) {
  const auto* conv = layer.as<Conv>();
  if (conv == nullptr) return unsqueeze(swap_axes(weights, 0, 1), {0, 3});
  const Dim outputs = floor_div(weights.extent(0), conv->groups);
  return split_axis(merge_axes(weights, 2, weights.rank()), 0, {conv->groups, outputs});
}

Value ungrouped(const Node& layer, Value weights) {
  if (layer.as<MatMul>()) return swap_axes(squeeze(weights, {0, 3}), 0, 1);
  return reshape(weights, layer.input(kWeights).shape());
}

/// For each channel of x, the sum over the outputs of its share in their squared weights.
Factors weight_shares(const Node& layer) {
  Graph scratch(layer.graph().evaluator());
  const Value weights = grouped(layer, constant(scratch, *tensor_of(layer.input(kWeights))));
  const Value squares = reduce(ReduceOp::Sum, weights * weights, {3});
  const Value totals = reduce(ReduceOp::Sum, squares, {2}) + std::numeric_limits<float>::min();
  return tensor_of(reduce(ReduceOp::Sum, squares / totals, {1}))->reals();
}

/// Makes the largest 1. False if there is no such size to go by.
bool normalise(Factors& sizes) {
  const double largest = *std::ranges::max_element(sizes);
  if (largest == 0 || !std::ranges::all_of(sizes, [](double x) { return std::isfinite(x); })) {
    return false;
  }
  for (double& size : sizes) size = std::max(size / largest, kLeastShare);
  return true;
}

/// Empty if the value is best left as it is.
Factors factors_for(Value value, const Distribution& distribution) {
  Factors peaks(distribution.channels.size());
  std::ranges::transform(distribution.channels, peaks.begin(), &Distribution::Channel::peak);
  if (!distribution.finite || peaks.empty() || !normalise(peaks)) return {};

  // What the channels' peaks should become.
  Factors targets(peaks.size(), 1);
  if (!std::ranges::all_of(value.uses(), [](const Use& use) { return is_depthwise(*use.node); })) {
    Factors weights(peaks.size());
    for (const Use& use : value.uses()) {
      const Factors shares = weight_shares(*use.node);
      for (size_t i = 0; i < weights.size(); ++i)
        weights[i] = std::hypot(weights[i], std::sqrt(shares[i]));
    }
    if (!normalise(weights)) return {};
    for (size_t i = 0; i < targets.size(); ++i) targets[i] = std::sqrt(weights[i] * peaks[i]);
    normalise(targets);
  }

  Factors factors(peaks.size());
  for (size_t i = 0; i < factors.size(); ++i) {
    const double nearest = std::exp2(std::round(std::log2(targets[i] / peaks[i])));
    const double most = std::exp2(std::floor(std::log2(kMargin / peaks[i])));
    factors[i] = std::min(nearest, std::max(most, 1.0));
    if (has_ceiling(*value.node)) factors[i] = std::max(factors[i], 1.0);
  }
  return std::ranges::count(factors, 1.0) == std::ssize(factors) ? Factors{} : factors;
}

}  // namespace

Equalized equalize_channels(const Graph& graph, const Trials& trials) {
  const std::vector<Observation> values = scalable_values(graph);
  const std::vector<Distribution> distributions = trials.observe(graph, values);
  ValueMap<Tensor> factors;
  for (size_t i = 0; i < values.size(); ++i) {
    const Factors found = factors_for(values[i].value, distributions[i]);
    if (!found.empty()) factors[values[i].value] = Tensor::of_reals(found);
  }

  const auto translate = [&](const Node& node, std::vector<Value> inputs) -> Value {
    const auto of_x = factors.find(node.input(kX));
    const auto of_y = factors.find(node.output());
    if (of_x == factors.end() && of_y == factors.end()) return {};
    Graph& copy = inputs[kX].graph();
    Value weights = grouped(node, inputs[kWeights]);
    const Shape shape = weights.shape();
    if (of_x != factors.end()) {
      weights = weights / reshape(constant(copy, of_x->second), {shape[0], 1, shape[2], 1});
    }
    if (of_y != factors.end()) {
      const Value scales = constant(copy, of_y->second);
      weights = weights * reshape(scales, {shape[0], shape[1], 1, 1});
      if (node.input(kBias)) inputs[kBias] = inputs[kBias] * scales;
    }
    inputs[kWeights] = ungrouped(node, weights);
    return copy.copy_node(node, inputs).output();
  };
  const GraphCopy copy = copy_graph(graph, translate);
  Equalized equalized{copy.graph, {}};
  for (const auto& [value, scales] : factors) {
    if (has_ceiling(*value.node)) equalized.capped[copy.values.at(value)] = scales;
  }
  remove_dead_nodes(*copy.graph);
  return equalized;
}

void restore_ceilings(const CappedValues& capped, const Scheme& scheme,
                      const GraphCopy& quantized) {
  // By the copy of the layer that makes each.
  std::unordered_map<const Node*, Value> exposed;
  for (const LayerChoice& reader : scheme) {
    const Value x = reader.node->input(kX);
    if (reader.arithmetic != Arithmetic::Static && capped.contains(x)) {
      exposed.emplace(quantized.values.at(x).node, x);
    }
  }
  // The passes fold both scalings into the layers.
  rewrite(*quantized.graph, [&](Node& node) -> Value {
    const auto found = exposed.find(&node);
    if (found == exposed.end()) return {};
    const Value original = found->second;
    Layer layer(node);
    layer.common.activation = {};
    Shape along(original.rank(), 1);
    along[layer.channel_axis] = original.extent(layer.channel_axis);
    const Value scales = reshape(constant(*quantized.graph, capped.at(original)), along);
    const float ceiling = as_layer(*original.node)->activation.beta;
    return apply(MapOp::Clamp, layer.build() / scales, 0, ceiling) * scales;
  });
}

}  // namespace nnplay::converter
