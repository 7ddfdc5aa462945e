// A fork: some nodes expanded twice, once under each answer to a question on which a rank depends.
#pragma once

#include <array>
#include <memory>
#include <unordered_set>
#include <vector>

#include "converter/import/expansion/scope.h"

namespace nnplay::converter {

class Fork {
 public:
  /// It begins at the scope's next node. If `ends_model`, the scope's outputs may vary in rank.
  Fork(Scope& scope, Dim condition, bool ends_model);

  /// The caller expands nodes on each side, which has a subgraph of its own.
  Scope& side(bool then) { return sides_[then ? 0 : 1]; }

  /// Whether both sides have come equally far, and what later nodes need of them is so alike that
  /// one expansion of those serves both.
  bool can_join();

  /// Gives the scope the results of both sides, and moves it on. That takes an If, unless
  /// `may_generalise` and the side on which the condition is false is right on the other too.
  void join(bool may_generalise);

 private:
  /// Updates `live_` for the nodes that both sides have expanded since the last call.
  void catch_up();
  bool is_only_returned(Value value) const;
  bool are_joinable(Value value);
  /// Brings a live value to one rank on both sides. Returns its real rank, if that varies.
  std::optional<Dim> align_ranks(Operand& then, Operand& otherwise) const;
  Results generalised(const std::vector<Results>& results);
  Results branched(std::vector<Results> results);

  Scope& scope_;
  Dim condition_;
  bool ends_model_;
  std::vector<std::shared_ptr<Graph>> subgraphs_;
  std::array<Scope, 2> sides_;
  std::unordered_set<const Node*> done_;
  /// The outputs of those nodes that others still need.
  std::vector<Value> live_;
};

}  // namespace nnplay::converter
