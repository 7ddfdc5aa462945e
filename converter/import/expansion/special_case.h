// Proves that one side of a fork is only a special case of the other.
//
// A batch that goes through a Squeeze without axes mostly meets the same layers whether it is 1 or
// not, and the results differ in nothing but their shapes. One copy then serves both, with no
// branch.
#pragma once

#include <vector>

#include "converter/ir/graph/graph.h"

namespace nnplay::converter {

/// Whether the two can be proved equal wherever `condition` holds.
bool equal_if(const Dim& condition, const Dim& x, const Dim& y);

/// Whether both are small tensors of integers that are known at conversion, and equal there.
bool same_dims_if(const Dim& condition, Value x, Value y);

/// Some values of a subgraph, and what its inputs stand for in the graph around.
struct Computation {
  const Graph& graph;
  const std::vector<Value>& inputs;
  std::vector<Value> results;
};

/// Whether, wherever `condition` holds, each result has the same elements in both, in row-major
/// order. If so, neither defines a symbol.
bool is_special_case(const Dim& condition, const Computation& special, const Computation& general);

}  // namespace nnplay::converter
