// Expansion: from a graph of ONNX operators to a typed graph of primitives.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "converter/onnx/model.h"
#include "converter/ops/call.h"

namespace nnplay::converter {

/// Refuses the model, listing them all, if it uses operators that nnplay lacks.
void check_operators(const OnnxModel& model);

class Expansion {
 public:
  /// `progress` is told the share of the model's nodes that is done.
  Expansion(const OnnxModel& model, std::function<void(double)> progress)
      : model_(model), progress_(std::move(progress)) {}

  /// Adds what `source` computes from `inputs` to `graph`, and returns its outputs.
  Results expand(const Graph& source, Graph& graph, const std::vector<Operand>& inputs);

 private:
  Results expand_node(const Node& node, Graph& graph, std::vector<Operand> operands);
  Results call_function(const Function& function, const OnnxOp& call, Graph& graph,
                        std::vector<Operand> operands);
  OnnxOp with_references_resolved(const OnnxOp& op) const;

  const OnnxModel& model_;
  std::function<void(double)> progress_;
  int64_t nodes_done_ = 0;
  /// The attributes of each function call that is being expanded, the innermost last.
  std::vector<Attributes> calls_;
};

}  // namespace nnplay::converter
