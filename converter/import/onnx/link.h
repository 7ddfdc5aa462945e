// Joins the nodes of a GraphProto, which refer to each other by name, into a Graph.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "converter/import/onnx/model.h"

namespace nnplay::converter {

struct GraphProto;

struct NodeProto {
  std::string name;
  OnnxOp op;
  /// An empty name is an absent input or an unwanted output.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  /// As numbered by the attributes.
  std::vector<GraphProto> subgraphs;
};

struct GraphProto {
  std::vector<NodeProto> nodes;
  std::map<std::string, Tensor> initializers;
  /// Those that the file holds in 4 bits.
  std::set<std::string> widened;
  std::vector<Declaration> inputs;
  std::vector<Declaration> outputs;
  /// For the writer: the name, and the encoded fields that document the graph.
  std::string name;
  std::string description;
  bool keeps_unused = false;
};

/// Keeps the nodes' order where it is valid, and drops the nodes that no output needs unless it
/// `keeps_unused`.
std::shared_ptr<Graph> link(const GraphProto& proto, const Opsets& opsets);

}  // namespace nnplay::converter
