// --stream: the recurrent layers that step through time keep their states between runs.
//
// A caller can then feed a sequence in pieces, and get the answers that the whole would give. That
// holds only if nothing else in the model looks across time or depends on the sequence's length, so
// we find which axis of the inputs is time, and follow it through the graph.
//
// But a streaming model usually has that axis fixed, often at one frame, and expansion folds a
// fixed size away: a mean over one frame leaves no node, and a division by the length becomes a
// constant. So the checks look at variants of the model, expanded again with some sizes left
// dynamic.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "converter/ir/graph/graph.h"
#include "converter/ir/program/interface.h"

namespace nnplay::converter {

/// The model, expanded again with one fixed axis of an input made dynamic.
struct FreedAxis {
  /// Null if the model needs that axis fixed.
  std::shared_ptr<Graph> graph;
  /// Whether the options had fixed it, and not the model.
  bool by_option = false;
};
using FreeAxis = std::function<FreedAxis(const std::string& input, int axis)>;

/// Either graph is the converted one itself, if the options fix no such axis or the model cannot be
/// expanded without them.
struct Variants {
  /// The axes that --dim or --shape fix at 1 are as the model declares them. Time is followed here.
  Graph& whole;
  /// So are all the axes that they fix, at any size. Uses of the sequence's length show here.
  Graph& declared;
  /// For a model whose layers take just one step, this shows which axis would have been time.
  FreeAxis free_axis;
};

/// Gives states to each layer of `graph` that steps through time and starts from a constant, and
/// adds a notice for each that does not step through time. Refuses a model that would give other
/// answers in pieces.
void keep_recurrent_states(Graph& graph, const Interface& interface, const Variants& variants,
                           std::vector<std::string>& notices);

}  // namespace nnplay::converter
