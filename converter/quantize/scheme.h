// A scheme: which layers compute in integers, and which tensors are bytes between them.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "converter/ir/graph/copy.h"
#include "converter/quantize/rounding.h"

namespace nnplay::converter {

enum class Arithmetic {
  Float,
  /// x is bytes, whose quantisation parameters were chosen on the samples.
  Static,
  /// x is float32, and each of its rows is quantised as the layer runs.
  Dynamic
};

/// A float32 Conv or MatMul with constant weights, and what becomes of it.
struct LayerChoice {
  const Node* node = nullptr;
  /// Whether it is inside an If or a Loop, where its tensors cannot be observed.
  bool nested = false;
  Arithmetic arithmetic = Arithmetic::Float;
  /// Why it is Float.
  std::string reason;
  std::shared_ptr<const RoundedFilters> filters;
  /// LayerReport::error.
  double error = 0;

  void keep_float(std::string why) {
    arithmetic = Arithmetic::Float;
    reason = std::move(why);
  }
};

/// In the order of the graph, and of subgraphs where they stand.
using Scheme = std::vector<LayerChoice>;

// ---- The layers ----

/// All of them, as Float. Those that cannot be anything else have their reason.
Scheme find_layers(const Graph& graph);

/// Whether each pixel of y comes from one of x, as Arithmetic::Dynamic needs.
bool is_pointwise(const Node& layer);

/// Sets `filters` and `error`. `x` is null if there are no samples, and `params` if it is Dynamic.
void round_layer(LayerChoice& layer, const Distribution* x, const QuantParams* params);

/// Makes Float the layers that would be faster so, counting the conversions round them.
void keep_slow_layers_float(const Graph& graph, Scheme& scheme);

// ---- The tensors ----

/// The values that are made as bytes. Others are rounded for the Static layers that read them.
ValueSet byte_values(const Graph& graph, const Scheme& scheme);

/// All the values that need quantisation parameters, in sets that must share them.
std::vector<std::vector<Value>> coded_values(const Graph& graph, const Scheme& scheme);

// ---- The graphs that follow ----

/// A copy in the form that a quantised ONNX model has, which the passes make integer steps of.
GraphCopy quantized_graph(const Graph& graph, const Scheme& scheme,
                          const ValueMap<QuantParams>& quant_params);

/// A copy with one more input, an int64 scalar. Only the layer of that number computes in integers.
std::shared_ptr<Graph> probing_graph(const Graph& graph, const Scheme& scheme,
                                     const ValueMap<QuantParams>& quant_params);

}  // namespace nnplay::converter
