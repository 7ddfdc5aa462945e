// --stream: the recurrent layers that step through time keep their states between runs.
#pragma once

#include "converter/graph/graph.h"

namespace nnplay::converter {

/// Gives a state to each such layer of `graph` that starts from a constant, or refuses the model.
///
/// An axis of extent 1 leaves no trace in a graph. So time is followed through `whole`: the same
/// model, with the axes that the options fix at 1 as it declares them. That may be `graph` itself.
void keep_recurrent_states(Graph& graph, Graph& whole);

}  // namespace nnplay::converter
