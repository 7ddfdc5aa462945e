// --stream: the recurrent layers that step through time keep their states between runs.
#pragma once

#include "converter/import/expand_model.h"
#include "converter/ir/graph/graph.h"

namespace nnplay::converter {

/// The model once more, with one fixed axis of an input made dynamic.
struct FreedAxis {
  /// Null if the model needs that axis fixed.
  std::shared_ptr<Graph> graph;
  /// Whether the options had fixed it, and not the model.
  bool by_option = false;
};
using FreeAxis = std::function<FreedAxis(const std::string& input, int axis)>;

/// Gives a state to each such layer that starts from a constant, or refuses the model.
///
/// An axis of extent 1 leaves no trace in a graph. So time is followed through `whole`: the same
/// model, with the axes that the options fix at 1 as it declares them. That may be its own graph.
/// Arithmetic with any fixed length is folded away, and shows in `declared`, where they fix none.
/// Where the layers take one step, `free_axis` shows whether an axis would have been time.
void keep_recurrent_states(ExpandedModel& model, Graph& whole, Graph& declared,
                           const FreeAxis& free_axis);

}  // namespace nnplay::converter
