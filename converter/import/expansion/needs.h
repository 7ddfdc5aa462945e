// Finds which of the model's inputs decide what has to be known at conversion.
#pragma once

#include "converter/import/expansion/call.h"
#include "nnplay/converter.hpp"

namespace nnplay::converter {

/// The inputs of its graph that would make `value` a constant, or `shape` static.
InputNeeds needs_of(Value value);
InputNeeds needs_of(const Graph& graph, const Shape& shape);

/// The needs of a subgraph, in terms of `graph`, where its node has these operands.
InputNeeds needs_outside(const Graph& graph, const InputNeeds& inside,
                         const std::vector<Operand>& operands);

}  // namespace nnplay::converter
