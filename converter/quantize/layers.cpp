// Finds the layers that could compute in integers, and gives them their int8 weights.
#include <cmath>
#include <cstring>

#include "converter/passes/rewriting/rewrite.h"
#include "converter/quantize/scheme.h"

namespace nnplay::converter {
namespace {

/// Quads are the fastest headroom, and leave normally distributed weights an error of 1.3%. A layer
/// gets pairs if its error is above this, and they take a quarter off it.
constexpr double kMostQuadError = 0.025;
constexpr double kWorthPairs = 0.75;
/// A sum of more terms, each up to 255 * 128 / 2, might not fit in half of 32 bits.
constexpr int64_t kMostTerms = 1 << 16;
/// Keeps a bias within so many units of the sums, which it then fits in.
constexpr double kMostBiasUnits = 1 << 28;

bool has_finite_floats(Value constant) {
  const Tensor tensor = *tensor_of(constant);
  const std::byte* const end = tensor.bytes().data() + tensor.bytes().size();
  for (const std::byte* at = tensor.bytes().data(); at != end; at += sizeof(float)) {
    uint32_t bits = 0;
    std::memcpy(&bits, at, sizeof bits);
    if ((bits >> 23 & 0xff) == 0xff) return false;
  }
  return true;
}

std::string obstacle(const Node& layer) {
  const Value weights = layer.input(kWeights);
  const Value bias = layer.input(kBias);
  if (layer.as<MatMul>() && weights.rank() != 2) return "its weights are several matrices";
  if (bias && !is_constant(bias)) return "its bias is not constant";
  if (!has_finite_floats(weights) || (bias && !is_finite(bias))) return "a weight is not finite";
  const int64_t outputs = layer.output().extent(channel_axis_of(layer)).value();
  if (element_count(weights.shape()).value() > kMostTerms * outputs) return "its sums are too long";
  return "";
}

void collect_layers(const Graph& graph, bool nested, Scheme& scheme) {
  for (const Node* node : graph.nodes()) {
    for (const auto& subgraph : node->subgraphs) collect_layers(*subgraph, true, scheme);
    if (is_layer_at(*node, LayerPrecision::Full) && node->output().element() == ElementType::F32 &&
        is_constant(node->input(kWeights)) && element_count(node->input(kWeights).shape()) != 0) {
      scheme.push_back({.node = node, .nested = nested, .reason = obstacle(*node)});
    }
  }
}

Filters filters_of(const Node& layer) {
  Graph scratch(layer.graph().evaluator());
  const Value weights = constant(scratch, *tensor_of(layer.input(kWeights)));
  const auto* conv = layer.as<Conv>();
  if (conv == nullptr) return {*tensor_of(swap_axes(weights, 0, 1))};
  return {*tensor_of(move_axis(weights, 1, -1)), conv->groups, conv->window};
}

RoundedFilters round_with_headroom(const Filters& filters) {
  RoundedFilters quads = round_filters(filters, NNP_QUAD_HEADROOM);
  if (quads.noise <= kMostQuadError * kMostQuadError * quads.signal) return quads;
  RoundedFilters pairs = round_filters(filters, NNP_PAIR_HEADROOM);
  return pairs.noise < kWorthPairs * kWorthPairs * quads.noise ? pairs : quads;
}

}  // namespace

Scheme find_layers(const Graph& graph) {
  Scheme scheme;
  collect_layers(graph, false, scheme);
  return scheme;
}

bool is_pointwise(const Node& layer) {
  const auto* conv = layer.as<Conv>();
  return !conv || (conv->groups == 1 && conv->window == Window(conv->window.size()));
}

void round_layer(LayerChoice& layer, const Distribution* x, const QuantParams* params) {
  Filters filters = filters_of(*layer.node);
  if (x != nullptr) filters.inputs = x->channels;
  if (const Value bias = layer.node->input(kBias); bias && params != nullptr) {
    for (const double each : tensor_of(bias)->reals()) {
      filters.least_scales.push_back(std::abs(each) / params->scale / kMostBiasUnits);
    }
  }
  layer.filters = std::make_shared<RoundedFilters>(is_depthwise(*layer.node)
                                                       ? round_filters(filters, NNP_NO_HEADROOM)
                                                       : round_with_headroom(filters));
  const RoundedFilters& rounded = *layer.filters;
  const double input_noise = x != nullptr && params != nullptr ? squared_error(*x, *params) : 0;
  const double noise = rounded.noise + rounded.gain * input_noise;
  const double ratio = noise / rounded.signal;
  layer.error = std::isfinite(ratio) ? std::sqrt(ratio) : 0;
}

}  // namespace nnplay::converter
