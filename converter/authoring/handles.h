// Between what nnplay::Graph's callers hold and what the converter does.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "converter/authoring/edited_model.h"
#include "nnplay/graph.hpp"

namespace nnplay::converter {

using PublicGraph = nnplay::Graph;

/// The handles of one graph.
struct Handles {
  /// These refuse a handle that is empty, and a graph that has been moved from.
  static Handles of(const PublicGraph& graph);
  static Handles of(const PublicGraph::Node& node);
  static Handles of(const PublicGraph::Value& value) { return of(value.node_); }

  EditedModel* operator->() const { return edited.get(); }

  /// These refuse a handle that is not of something in this graph.
  Node& open(const PublicGraph::Node& node) const;
  Value open(const PublicGraph::Value& value) const;
  /// Here a handle may be empty.
  std::vector<Value> open(const std::vector<PublicGraph::Value>& values) const;
  /// Also refuses the source, the sink and an initializer, which "have no `what`".
  Node& open_operator(const PublicGraph::Node& node, std::string_view what) const;

  PublicGraph::Node wrap(Node& node) const;
  PublicGraph::Value wrap(Value value) const;
  std::vector<PublicGraph::Node> wrap(const std::vector<Node*>& nodes) const;
  std::vector<PublicGraph::Value> wrap(const std::vector<Value>& values) const;

  /// Gives a definition an attribute, as the kind that its operator takes. The functions and
  /// layers of a subgraph are added to `brought`.
  void set_attribute(Definition& definition, const std::string& name,
                     const PublicGraph::Attribute& given, UserOperators& brought) const;
  PublicGraph::Attributes attributes_of(const Node& node) const;

  std::shared_ptr<EditedModel> edited;

 private:
  Attribute set_subgraph(Definition::Body& body, const PublicGraph::Subgraph& given) const;
  PublicGraph::Subgraph subgraph_of(const Attribute& attribute, const Definition::Body& body) const;
};

/// A copy, which is checked.
Tensor tensor_from(const Array& array);

}  // namespace nnplay::converter
