// The states of the recurrent layers that step through time.
#pragma once

#include <vector>

#include "converter/ir/graph/graph.h"

namespace nnplay::converter {

/// Gives states to each of these layers, but for those that --state feeds: the graph's first
/// `paired` states. Refuses a layer that would give other answers in pieces.
void keep_recurrent_states(Graph& graph, const std::vector<Node*>& layers, int paired);

}  // namespace nnplay::converter
