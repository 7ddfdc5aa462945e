// An ONNX graph that is being expanded.
#pragma once

#include <vector>

#include "converter/import/expansion/call.h"

namespace nnplay::converter {

struct Scope {
  const Graph& source;
  /// Where the primitives go.
  Graph& graph;
  /// Those before `next` are done, and `operands` is what their outputs have become.
  std::vector<Node*> nodes;
  size_t next = 0;
  ValueMap<Operand> operands;

  /// On one side of a fork: the scope that has what came before, and those of its values that have
  /// become inputs of `graph`.
  Scope* outer = nullptr;
  std::vector<Value> passed;

  bool is_done() const { return next == nodes.size(); }
  Operand operand(Value value);
  std::vector<Operand> inputs_of(const Node& node);
};

}  // namespace nnplay::converter
