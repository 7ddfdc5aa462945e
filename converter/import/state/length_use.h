// Finding where a graph's results depend on the length of the sequence.
//
// A piece has another length than the whole. So the length may size a tensor that is the same at
// each moment, but it must not become a number, a position, a condition or a count of terms.
#pragma once

#include <vector>

#include "converter/import/state/time_flow.h"

namespace nnplay::converter {

/// The first node that makes such a use of the length of `time`, or null. With histories, the
/// nodes that move along time are left for the caller to judge.
const Node* find_use_of_length(const Graph& graph, const std::vector<InputAxis>& time,
                               Memories memories);

/// Whether `dim` depends on a symbol of one of `sizes`.
bool mentions(const Dim& dim, const std::vector<Dim>& sizes);
/// The same for a node's parameters, its outputs' shapes, and all that is inside its subgraphs.
bool mentions(const Node& node, const std::vector<Dim>& sizes);

}  // namespace nnplay::converter
