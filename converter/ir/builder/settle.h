// Makes the order of new nodes independent of the compiler that built the converter.
//
// C++ does not say which product of `a * b + c * d` is evaluated first, and compilers differ. The
// order of the nodes, and of a value's uses, would carry that into the file.
#pragma once

#include <vector>

#include "converter/ir/graph/graph.h"

namespace nnplay::converter {

/// Reorders the nodes between `last_old` and the cursor: first those that run for their effect, as
/// they stood, then the makers of `results`, each after its inputs from left to right.
void settle_order(Graph& graph, const Node* last_old, const std::vector<Value>& results);

}  // namespace nnplay::converter
