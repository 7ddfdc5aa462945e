// --stream: the recurrent layers that step through time keep their states between runs.
#pragma once

#include "converter/expand_model.h"
#include "converter/graph/graph.h"

namespace nnplay::converter {

/// Gives a state to each such layer that starts from a constant, or refuses the model.
///
/// An axis of extent 1 leaves no trace in a graph. So time is followed through `whole`: the same
/// model, with the axes that the options fix at 1 as it declares them. That may be its own graph.
/// Arithmetic with any fixed length is folded away, and shows in `declared`, where they fix none.
void keep_recurrent_states(ExpandedModel& model, Graph& whole, Graph& declared);

}  // namespace nnplay::converter
