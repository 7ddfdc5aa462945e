// Narrow weights for layers that compute in float32. These functions work in subgraphs too, and but
// for `code_weights` come after all the passes.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "converter/ir/graph/graph.h"
#include "converter/quantize/int4_rounding.h"
#include "nnplay/converter.hpp"

namespace nnplay::converter {

/// Of the inputs of some products, by their nodes.
using LayerMoments = std::map<const Node*, SecondMoments>;

/// Does what the options ask of those below, and adds the notices and reports to the summary.
void narrow_weights(Graph& graph, const ConvertOptions& options, ConvertSummary& summary);

/// Rounds the float32 constant weights of MatMul, Conv, Recurrent and table lookups to `type`: of
/// all such nodes, or of those that are `chosen`. Weights that do not fit stay wider, with a
/// notice. Each layer's report has the error of its weights, as a part of their root mean square.
std::vector<LayerReport> code_weights(Graph& graph, nnp_weight_format type,
                                      std::vector<std::string>& notices,
                                      const std::function<bool(const Node&)>& chosen = nullptr,
                                      const LayerMoments& moments = {});

/// For --optimize size: stores float32 constants as bytes or as 16-bit floats wherever that changes
/// no value. What is not the weights of a layer is widened by a step before each use.
void narrow_exactly(Graph& graph);

}  // namespace nnplay::converter
