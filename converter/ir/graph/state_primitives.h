// The primitives of state. Each state has one of each, in the outermost graph, and both have a
// control edge to the sink.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "converter/ir/graph/primitives.h"

namespace nnplay::converter {

/// What the last run wrote.
///
/// A dynamic axis is either the state's *own*, a symbol that starts at its least and then follows
/// what is written, or *tied* to the inputs, as a batch is. A state with tied axes is empty until
/// its first run, whose sizes it then keeps until it is reset.
struct ReadState {
  NNP_PRIMITIVE(ReadState);
  /// Its place among the model's states.
  int index = 0;
  std::string name;
  std::vector<std::string> axis_names;
  /// Its shape between runs: the output's, but with a symbol for each tied axis.
  Shape stored;
  /// What it starts from, which broadcasts to the output. If absent, zeros.
  std::optional<Tensor> first;
  /// An own axis that starts empty and that several states grow along alike, as a decoder's caches
  /// do. The output has one symbol there for all of them. While it is 0, tied axes may change.
  std::optional<int> shared_axis;
};

/// Keeps its input for the next run. Checks have seen to it that only own axes change.
struct WriteState {
  NNP_PRIMITIVE(WriteState);
  int index = 0;
};

/// The graph's ReadState or WriteState nodes, by index.
template <class Kind>
std::vector<Node*> state_nodes(const Graph& graph) {
  std::vector<Node*> nodes;
  for (Node* node : graph.sink().control_inputs()) {
    const Kind* op = node->as<Kind>();
    if (op == nullptr) continue;
    if (op->index >= std::ssize(nodes)) nodes.resize(op->index + 1);
    nodes[op->index] = node;
  }
  return nodes;
}

}  // namespace nnplay::converter
