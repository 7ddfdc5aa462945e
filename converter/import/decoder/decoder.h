// --decoder: a language model whose cache, mask and positions stay in the player.
#pragma once

#include <functional>
#include <map>

#include "converter/import/boundary/boundary.h"

namespace nnplay::converter {

ExpandedModel expand_decoder(const OnnxModel& model, Evaluator evaluator,
                             const ConvertOptions& options,
                             const std::function<void(double)>& progress);

/// Of a graph as that leaves it: the logits of all the new positions, of which it gives the last.
Value all_logits(const Graph& graph);

/// What the graph's checks require symbols to equal, by their ids.
std::map<int, Dim> required_sizes(const Graph& graph);

}  // namespace nnplay::converter
