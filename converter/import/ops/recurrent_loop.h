// The recurrence of an RNN, a GRU or an LSTM as a loop of primitives, for float64, which the
// player's step does not take.
#pragma once

#include "converter/ir/graph/sequence_primitives.h"

namespace nnplay::converter {

/// The outputs that the primitive `op` would give for these inputs.
std::vector<Value> recurrent_loop(const Recurrent& op, const std::vector<Value>& inputs);

}  // namespace nnplay::converter
