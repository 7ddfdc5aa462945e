// Decision trees as ONNX describes them, and their layout for the Trees step.
#pragma once

#include <vector>

#include "converter/ir/builder/builder.h"

namespace nnplay::converter {

struct ForestNode {
  /// Numbered as in TreeEnsemble, which keeps its leaves apart.
  enum Mode : uint8_t { kAtMost, kBelow, kAtLeast, kAbove, kEqual, kNotEqual, kMember, kLeaf };

  struct Weight {
    int64_t target;
    double value;
  };

  Mode mode = kLeaf;
  int64_t feature = 0;
  /// The threshold, or the members of a set.
  std::vector<double> numbers;
  /// Whether a NaN passes the test, beside one for kNotEqual, which it always does.
  bool missing_passes = false;
  /// Where a row goes if it passes, and if not: positions among the nodes.
  int64_t passed = 0;
  int64_t failed = 0;
  /// Of a leaf.
  std::vector<Weight> weights;
};

/// Several nodes may lead to one, as exporters spell a test against a set.
class Forest {
 public:
  /// Refuses a cycle, and a node, feature or target that cannot exist.
  Forest(std::vector<ForestNode> nodes, const std::vector<int64_t>& roots, int64_t targets);

  int64_t tree_count() const { return std::ssize(trees_); }
  /// Whether, for each target, some tree has a weight for it in every leaf.
  bool weighs_every_target() const;

  enum class Combine : uint8_t { Sum, Min, Max, Count };
  /// For each row of x [n, features] and each target: the weights of the leaves that the row
  /// reaches, combined, or 0 if there are none. In float64 if x is, and otherwise in float32.
  Value apply(Value x, Combine combine) const;

 private:
  /// The nodes that a root leads to, each after those that it leads to.
  using Tree = std::vector<int64_t>;

  std::vector<ForestNode> nodes_;
  std::vector<Tree> trees_;
  int64_t targets_;
};

}  // namespace nnplay::converter
