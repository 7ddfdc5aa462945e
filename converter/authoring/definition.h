// What a node does and takes, in a form that is easy to change.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "converter/import/onnx/model.h"

namespace nnplay::converter {

/// A node holds its subgraphs' captures behind its own inputs. Here they stand apart.
struct Definition {
  struct Body {
    std::shared_ptr<Graph> graph;
    std::vector<Value> captures;
  };

  Definition() = default;
  /// Of an operator, on these inputs in place of its own.
  Definition(const Node& node, const std::vector<Value>& all_inputs);
  explicit Definition(const Node& node) : Definition(node, node.inputs()) {}

  /// The weights of `original` may be of 4 bits. Other weights, or other zero points, are bytes.
  void inherit_width(const Node& original);
  /// Gives them to a node. Refuses a cycle without a change.
  void apply_to(Node& node) const;

  OnnxOp op;
  std::vector<Value> inputs;
  /// By the attribute's name.
  std::map<std::string, Body> bodies;
};

}  // namespace nnplay::converter
