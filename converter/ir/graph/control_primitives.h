// The primitives of control flow. Both define symbols, so both have a control edge to the sink.
#pragma once

#include "converter/ir/graph/primitives.h"

namespace nnplay::converter {

/// Runs subgraph 0 if the condition holds, and otherwise subgraph 1. The node's inputs are those of
/// the first and then those of the second. An extent on which their outputs disagree is, in the
/// node's output, a symbol that the branch sets.
struct If {
  NNP_PRIMITIVE(If);
  Dim condition;
};

/// Runs its subgraph any number of times.
///
/// The node's inputs, like the subgraph's, are the carried values and then those that stay as they
/// are. The subgraph's outputs, like the node's, are the carried values and then those that are
/// stacked along a new first axis. An extent that changes between iterations is a symbol.
struct Loop {
  NNP_PRIMITIVE(Loop);
  int carried = 0;
  /// The symbol that counts the iterations so far.
  Dim iteration;
  /// Whether to run the first iteration, and at the end of each whether to run another.
  Dim enters;
  Dim repeats;
};

}  // namespace nnplay::converter
