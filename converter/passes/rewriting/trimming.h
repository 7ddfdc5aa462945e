// Computes a part of a value without the rest, for passes that find the rest unused.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "converter/passes/rewriting/rewrite.h"

namespace nnplay::converter {

class Trimming {
 public:
  /// The `count` elements of `x` that `part` picks, made by smaller copies of the nodes that serve
  /// x alone. Absent unless that shrinks a layer. The caller vouches that the rest of x is unused.
  Value part_of(Value x, const Slice& part, const Dim& count);

  /// Adds a node that stands for `original`.
  Value copy(const Node& original, const Op& op, const std::vector<Value>& inputs,
             const TensorType& type);

  /// Gives each copy the origins and the back end of its own original, where `rewrite` gave it
  /// those of them all.
  void restore_origins();

 private:
  struct Original {
    std::vector<std::string> origins;
    schema::Backend backend;
  };
  std::unordered_map<Node*, Original> originals_;
};

}  // namespace nnplay::converter
