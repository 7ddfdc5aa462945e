// Expansion: from a graph of ONNX operators to a typed graph of primitives.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "converter/base/budget.h"
#include "converter/import/expansion/call.h"
#include "converter/import/expansion/placement.h"
#include "converter/import/expansion/scope.h"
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

  /// A question on which a rank depends, as a Squeeze without axes has of each dynamic axis, and an
  /// If whose branches differ in rank. An operator throws it unless `decision` has the answer.
  ///
  /// Rank is static, so the nodes that follow are then expanded under each answer, until their
  /// results are alike again: a *fork*. If only one answer is valid, it becomes a check. If the
  /// results stay apart, the question goes to the graph around, and in the end an output's rank
  /// varies.
  ///
  /// Where there can be no fork, one answer is chosen and checked: the one that is valid, or else
  /// the one that gives the ranks which the model declares for its outputs.
  struct Undecided {
    const Node* node;
    /// Where it is asked. The graphs around may not have the condition's symbols.
    const Graph* graph;
    Dim condition;
    /// The answer to prefer.
    bool likely;
    /// Whether that breaks any tie. If not, a tie is refused.
    bool must_choose = false;
    /// Tells one node's questions apart.
    int part = 0;

    std::pair<const Node*, int> key() const { return {node, part}; }
  };
  struct Decision {
    bool then;
    /// What is wrong under the other answer.
    std::string reason;
    /// If not, the operator must check it.
    bool is_certain = false;
  };
  std::optional<Decision> decision(const Undecided& question) const;

  /// Whether the caller can take forks, and outputs whose rank varies.
  bool may_fork = false;
  /// The same, within the limits on their number and depth.
  bool can_fork() const;
  /// A node that was given one answer where another may be valid too, or null.
  const Node* node_with_guess = nullptr;
  bool has_tried_forks() const { return forks_ > 0; }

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

  /// For Call::model_encodes_categories. It changes no type, so a caller may leave it unset.
  bool encodes_categories = false;

 private:
  /// What holds where the expansion stands.
  struct Assumptions {
    std::map<std::pair<const Node*, int>, Decision> decisions;
    /// The conditions of the forks around, and how many they count for.
    std::vector<Dim> facts;
    int depth = 0;
  };
  enum class Outcome { Joined, OneIsValid, Apart };

  /// Expands the scope's next node and perhaps more, or decides a question that it has.
  void advance(Scope& scope);
  /// Returns the node's question, if it has one, and leaves what the node added before it asked.
  std::optional<Undecided> try_node(Scope& scope, Node& node);
  /// Keeps a fork at the scope's next node small. Expands now the later nodes that do not depend on
  /// it, and puts last those that wait for another question.
  void expand_independent(Scope& scope);
  Outcome fork(const Undecided& question, Scope& scope);
  void choose(const Undecided& question, Scope& scope);
  [[noreturn]] static void refuse_undecided(const Undecided& question);
  bool is_model(const Scope& scope) const { return &scope.source == model_.graph.get(); }
  /// Nothing in a subgraph, or if the model declares no rank.
  std::optional<bool> has_declared_ranks(Scope& scope) const;

  void expand_in(Scope& scope, Node& node);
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
  Assumptions assumed_;
  int forks_ = 0;
  int64_t trials_ = 0;
  const Node* wanted_whole_ = nullptr;
};

}  // namespace nnplay::converter
