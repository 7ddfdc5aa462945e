// Halves: float16 and bfloat16 values, which are computed in float32 and rounded only where the
// model can tell. passes/round_halves.cpp finds those places among the nodes that are marked here.
// A Cast from 16 bits to float32 leaves no node, so its operand is rounded as it is expanded.
#pragma once

#include "converter/import/expansion/call.h"

namespace nnplay::converter {

/// Marks the nodes after `last_old` that compute an operator's 16-bit results.
void mark_halves(const Results& results, const Node& last_old);

/// An operand's value, as its declared type holds it.
Value as_declared(const Operand& operand);

}  // namespace nnplay::converter
