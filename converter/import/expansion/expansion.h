// Expansion: from a graph of ONNX operators to a typed graph of primitives.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "converter/base/budget.h"
#include "converter/import/expansion/call.h"
#include "converter/import/expansion/placement.h"
#include "converter/import/onnx/model.h"

namespace nnplay::converter {

/// Refuses the model, listing them all, if it uses operators that nnplay lacks.
void check_operators(const OnnxModel& model);

/// One such operator that this node needs, or nothing.
std::string unknown_operator(const OnnxModel& model, const Node& node);

class Expansion {
 public:
  /// `progress` is told the share of the model's nodes that is done. The nodes have passed
  /// take_census, which gave `model_bytes`.
  Expansion(const OnnxModel& model, int64_t model_bytes, Placement& placement,
            std::function<void(double)> progress);

  /// Adds what `source` computes from `inputs` to `graph`, and returns its outputs.
  Results expand(const Graph& source, Graph& graph, const std::vector<Operand>& inputs);

  /// The same for one node, with all the outputs that it can give. May throw Undecided.
  Results expand_alone(const Node& node, Graph& graph, const std::vector<Operand>& operands);
  bool wants(Value output) const { return !output.uses().empty() || output.node == wanted_whole_; }

  /// Thrown by an If whose branches differ in rank, as exporters write `x.squeeze(axis)`. Rank is
  /// static, so the rest of the graph is then expanded under each branch, and the one under which
  /// it is valid is chosen. If both are, the question goes to the graph around, and in the end to
  /// the ranks that the model declares for its outputs.
  struct Undecided {
    const Node* node;
    /// Whether `then` is taken. Unless that depends on data, its typical value breaks a tie between
    /// branches that both give the declared ranks.
    Dim condition;
    /// Whether it breaks any tie, as for a Squeeze without axes, which asks this of a dynamic
    /// batch.
    bool must_choose = false;
  };
  struct Decision {
    bool then;
    /// What is wrong under the other branch.
    std::string reason;
  };
  /// Null unless this node has been decided.
  const Decision* decision(const Node& node) const;

  /// What --decoder tells an operator that would otherwise work it out from the mask: each
  /// sequence fills the cache, and the new tokens come at its end.
  struct OwnCache {
    /// With --ragged, for each key [batch, key]: whether it is real, and its position.
    Value is_real;
    Value positions;
    /// Set by an operator that has gone by these.
    bool is_heeded = false;
  };
  std::optional<OwnCache> own_cache;

 private:
  /// A graph that is being expanded: its nodes, and what their outputs have become.
  struct Scope {
    const Graph& source;
    std::vector<Node*> nodes;
    ValueMap<Operand> operands;

    std::vector<Operand> inputs_of(const Node& node) const;
  };

  void expand_from(size_t first, Scope& scope, Graph& graph);
  void decide(const Undecided& question, size_t first, Scope& scope, Graph& graph);
  /// Nothing in a subgraph, or if the model declares no rank.
  std::optional<bool> has_declared_ranks(const Scope& scope) const;
  Results expand_node(const Node& node, Graph& graph, std::vector<Operand> operands);
  Results call_function(const Function& function, const OnnxOp& call, Graph& graph,
                        std::vector<Operand> operands);
  OnnxOp with_references_resolved(const OnnxOp& op) const;

  const OnnxModel& model_;
  Placement& placement_;
  std::function<void(double)> progress_;
  int64_t nodes_done_ = 0;
  Meter meter_;
  /// The attributes of each function call that is being expanded, the innermost last.
  std::vector<Attributes> calls_;
  std::map<const Node*, Decision> decisions_;
  int64_t trials_ = 0;
  const Node* wanted_whole_ = nullptr;
};

}  // namespace nnplay::converter
