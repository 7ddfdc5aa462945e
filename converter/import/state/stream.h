// --stream: the recurrent layers that step through time keep their states between runs, and the
// causal convolutions and poolings along it keep their last inputs.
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

#include "converter/import/state/recurrent_time.h"
#include "converter/import/state/time_flow.h"
#include "converter/ir/program/interface.h"

namespace nnplay::converter {

/// The model, expanded again with these axes of its inputs dynamic, and at least so long. The axes
/// may be those of any expansion. Throws if the model cannot be expanded so.
using Lengthen =
    std::function<std::shared_ptr<Graph>(const std::vector<InputAxis>& axes, int64_t least)>;

/// Either graph is the converted one itself, if the options fix no such axis or the model cannot be
/// expanded without them.
struct Variants {
  /// The axes that --dim or --shape fix at 1 are as the model declares them. Time is followed here.
  Graph& whole;
  /// So are all the axes that they fix, at any size. Uses of the sequence's length show here.
  Graph& declared;
  /// For a model whose layers take just one step, this shows which axis would have been time.
  FreeAxis free_axis;
  /// A model with windows along time is rebuilt from such a variant.
  Lengthen lengthen;
};

/// Returns `graph`, or one in its place, with states for each layer that looks back in time. Adds a
/// notice for each recurrent layer that does not. Refuses a model that would give other answers in
/// pieces.
std::shared_ptr<Graph> as_stream(const std::shared_ptr<Graph>& graph, const Interface& interface,
                                 const Variants& variants, std::vector<std::string>& notices);

/// The same for a model with windows along time, which is rebuilt for the inputs of `blocks`. Null
/// if `declared` has no such windows.
std::shared_ptr<Graph> as_stream_of_windows(const Graph& blocks, Graph& declared,
                                            const Interface& interface, const Lengthen& lengthen,
                                            std::vector<std::string>& notices);

}  // namespace nnplay::converter
