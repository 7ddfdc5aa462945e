// The cost model that keeps a layer in float32 where integers would be slower.
//
// Times are those of one core with vectors of 8 floats, at typical sizes, as in schema/conv_cost.h.
#include <algorithm>

#include "converter/backend/lower/winograd.h"
#include "converter/passes/rewriting/rewrite.h"
#include "converter/quantize/scheme.h"

namespace nnplay::converter {
namespace {

constexpr double kCycleNs = 0.35;
/// One product of bytes, with the dot products that most CPUs have: a quarter of a float's.
constexpr double kMultiplyNs = 0.0055;
/// Starting, scaling and storing a sum costs as much as this many of its terms.
constexpr double kTermsPerSum = 16;
/// To read a weight from memory.
constexpr double kWeightNs = 0.05;
/// What a step takes however small it is.
constexpr double kStepNs = 30;
/// For each element: a pass from float32 to bytes, and a layer's storing float32 and not bytes.
constexpr double kQuantizeNs = 0.15;
constexpr double kWideStoreNs = 0.05;
/// A Dynamic layer's finding the range of a row, besides that pass.
constexpr double kRowNs = 20;
/// Float32 weights are four times the size or more, so they must save more than a little.
constexpr double kWorthFloat = 0.9;

double typical_count(Value value) {
  return static_cast<double>(std::max<int64_t>(element_count(value.shape()).typical(), 1));
}

/// Of one group.
ConvSizes sizes_of(const Node& layer, int64_t groups) {
  if (fits_winograd(layer)) return typical_sizes(layer);
  // Where Winograd's algorithm cannot serve, a convolution costs what a product does.
  const Value y = layer.output();
  const int64_t outputs = y.extent(channel_axis_of(layer)).value();
  return {.batch = std::max<int64_t>(element_count(y.shape()).typical() / outputs, 1),
          .channels = element_count(layer.input(kWeights).shape()).value() / outputs,
          .outputs = outputs / groups};
}

/// What integers save in the layer itself.
double saved_ns(const LayerChoice& layer) {
  // Depthwise layers are bound by their loads and stores, so their neighbours decide.
  if (is_depthwise(*layer.node)) return 0;
  const auto* conv = layer.node->as<Conv>();
  const int64_t groups = conv ? conv->groups : 1;
  const ConvSizes sizes = sizes_of(*layer.node, groups);
  const double rows =
      typical_count(layer.node->output()) / static_cast<double>(sizes.outputs * groups);
  const auto terms = static_cast<double>(
      nnp_padded_terms(sizes.d.taps * sizes.h.taps * sizes.w.taps * sizes.channels));
  const auto columns = static_cast<double>(groups * nnp_padded_columns(sizes.outputs));
  double ns = columns * std::max(kMultiplyNs * rows * (terms + kTermsPerSum), kWeightNs * terms);
  if (layer.arithmetic == Arithmetic::Dynamic) ns += kRowNs * rows;
  return static_cast<double>(groups) * kCycleNs * ConvCost(sizes, {}).least() - kWorthFloat * ns;
}

/// What they save in conversions, against the same graph with this one layer in float32.
double saved_conversions_ns(const Node& layer, const ValueSet& bytes) {
  const Value x = layer.input(kX);
  const Value y = layer.output();
  const double before = bytes.contains(x) ? kWideStoreNs * typical_count(x)
                                          : -(kStepNs + kQuantizeNs * typical_count(x));
  return before + (bytes.contains(y) ? kStepNs + kQuantizeNs * typical_count(y) : 0);
}

}  // namespace

void keep_slow_layers_float(const Graph& graph, Scheme& scheme) {
  // A layer that goes may leave its neighbours not worth their conversions.
  for (bool changed = true; changed;) {
    changed = false;
    const ValueSet bytes = byte_values(graph, scheme);
    for (LayerChoice& layer : scheme) {
      if (layer.arithmetic == Arithmetic::Float) continue;
      if (saved_ns(layer) + saved_conversions_ns(*layer.node, bytes) > 0) continue;
      layer.keep_float("it is faster so");
      changed = true;
    }
  }
}

}  // namespace nnplay::converter
