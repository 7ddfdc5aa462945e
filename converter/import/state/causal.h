// Rebuilds a graph of whole sequences as one that takes them block by block.
//
//   conv(x, padded on the left)   =>   conv(concat(history, x)),  history = the last of that
//
// Think of each tensor as the start of an endless sequence. Its *count* is how many of its moments
// the input so far has settled, and each run makes those that its block adds. In the whole graph a
// tensor may be longer than its count, by a *tail* that reads padding after the sequence's end. A
// tail may pass through any layer, so long as a Slice drops it before an output.
#pragma once

#include <memory>
#include <vector>

#include "converter/import/state/time_flow.h"

namespace nnplay::converter {

/// A sequence is taken to be so long that no Slice is clamped to its ends.
inline constexpr int64_t kLongSequence = 1 << 18;

struct BlockGraph {
  std::shared_ptr<Graph> graph;
  /// The recurrent layers that step through time. They have no states yet.
  std::vector<Node*> layers_in_time;
};

/// `time` are axes of `whole`, of kLongSequence or more, and `flow` follows them with histories and
/// finds no culprit. `blocks` are their new extents. Refuses a model that looks ahead.
BlockGraph in_blocks(const Graph& whole, const std::vector<InputAxis>& time, const TimeFlow& flow,
                     const std::vector<Dim>& blocks);

}  // namespace nnplay::converter
