// Graph::Node and Graph::Value.
#include "converter/authoring/handles.h"

#include <algorithm>

#include "converter/base/error.h"
#include "converter/import/expansion/placement.h"

namespace nnplay {
namespace converter {

Handles Handles::of(const PublicGraph& graph) {
  if (graph.model_ == nullptr) refuse("the graph has been moved from");
  return {graph.model_};
}

Handles Handles::of(const PublicGraph::Node& node) {
  if (node.model_ == nullptr) refuse("the handle is empty");
  return {node.model_};
}

Node& Handles::open(const PublicGraph::Node& node) const {
  if (of(node).edited != edited) refuse("the node or value belongs to another graph");
  if (node.node_->is_removed()) refuse("the node has been removed");
  return *node.node_;
}

Value Handles::open(const PublicGraph::Value& value) const {
  const Value opened = edited->value_at(open(value.node_), value.key_);
  if (!opened) refuse("the input has been removed");
  return opened;
}

std::vector<Value> Handles::open(const std::vector<PublicGraph::Value>& values) const {
  std::vector<Value> opened(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i] != PublicGraph::Value{}) opened[i] = open(values[i]);
  }
  return opened;
}

Node& Handles::open_operator(const PublicGraph::Node& node, std::string_view what) const {
  Node& opened = open(node);
  if (!opened.as<OnnxOp>()) refuse("a {} node has no {}", opened.op().name(), what);
  return opened;
}

PublicGraph::Node Handles::wrap(Node& node) const {
  PublicGraph::Node handle;
  handle.model_ = edited;
  handle.node_ = &node;
  return handle;
}

PublicGraph::Value Handles::wrap(Value value) const {
  PublicGraph::Value handle;
  if (!value) return handle;
  handle.node_ = wrap(*value.node);
  handle.key_ = edited->key_of(value);
  return handle;
}

std::vector<PublicGraph::Node> Handles::wrap(const std::vector<Node*>& nodes) const {
  std::vector<PublicGraph::Node> handles(nodes.size());
  std::ranges::transform(nodes, handles.begin(), [&](Node* node) { return wrap(*node); });
  return handles;
}

std::vector<PublicGraph::Value> Handles::wrap(const std::vector<Value>& values) const {
  std::vector<PublicGraph::Value> handles(values.size());
  std::ranges::transform(values, handles.begin(), [&](Value value) { return wrap(value); });
  return handles;
}

Tensor tensor_from(const Array& array) {
  const ElementType type = element_type_of(array.type);
  if (std::ssize(array.shape) > kMaxRank) {
    refuse("the array has rank {}, and the limit is {}", array.shape.size(), kMaxRank);
  }
  if (checked_count(array.shape) * size_of(type) != std::ssize(array.data)) {
    refuse("an array of {} cannot have {} bytes", to_string({type, shape_of(array.shape)}),
           array.data.size());
  }
  return {type, array.shape, array.data.data()};
}

namespace {

template <class Handle>
decltype(auto) behind(const Handle& handle) {
  return Handles::of(handle).open(handle);
}

/// One without domain, opset or metadata for the source, the sink and an initializer.
const OnnxOp& operator_behind(const PublicGraph::Node& node) {
  static const OnnxOp kNone;
  const auto* op = behind(node).as<OnnxOp>();
  return op != nullptr ? *op : kNone;
}

}  // namespace
}  // namespace converter

using converter::behind;
using converter::Handles;

// ---- Node ----

Graph::Node::operator bool() const { return node_ != nullptr && model_ && !node_->is_removed(); }
size_t Graph::Node::hash() const { return std::hash<const void*>()(node_); }

std::string Graph::Node::name() const { return converter::EditedModel::node_name(behind(*this)); }
std::string Graph::Node::domain() const { return converter::operator_behind(*this).domain; }
int64_t Graph::Node::opset() const { return converter::operator_behind(*this).opset; }

std::string Graph::Node::op() const {
  const std::string& type = converter::operator_behind(*this).type;
  return type.empty() ? std::string(behind(*this).op().name()) : type;
}

Graph::Attributes Graph::Node::attributes() const {
  return Handles::of(*this).attributes_of(behind(*this));
}

std::optional<Backend> Graph::Node::placement() const {
  return converter::own_placement(converter::operator_behind(*this));
}

std::vector<Graph::Value> Graph::Node::inputs() const {
  return Handles::of(*this).wrap(behind(*this).inputs());
}

std::vector<Graph::Value> Graph::Node::outputs() const {
  return Handles::of(*this).wrap(behind(*this).outputs());
}

Graph::Value Graph::Node::output(int index) const {
  const converter::Node& node = behind(*this);
  if (index < 0 || index >= node.output_count()) {
    converter::refuse("node \"{}\" has no output {}; it has {}", name(), index,
                      node.output_count());
  }
  return Handles::of(*this).wrap(node.output(index));
}

std::vector<Graph::Node> Graph::Node::control_inputs() const {
  return Handles::of(*this).wrap(behind(*this).control_inputs());
}

std::vector<Graph::Node> Graph::Node::control_outputs() const {
  return Handles::of(*this).wrap(behind(*this).control_outputs());
}

// ---- Value ----

Graph::Value::operator bool() const {
  return node_ && Handles::of(node_)->value_at(behind(node_), key_);
}

size_t Graph::Value::hash() const { return node_.hash() + key_; }
std::string Graph::Value::name() const { return behind(node_).output_name(index()); }
Graph::Node Graph::Value::node() const { return Handles::of(*this).wrap(*behind(*this).node); }
int Graph::Value::index() const { return behind(*this).index; }

std::vector<Graph::Use> Graph::Value::uses() const {
  std::vector<converter::Use> sorted = behind(*this).uses();
  std::ranges::sort(sorted, [](const converter::Use& x, const converter::Use& y) {
    return x.node == y.node ? x.input < y.input : x.node->precedes(*y.node);
  });
  std::vector<Use> uses;
  uses.reserve(sorted.size());
  for (const auto [node, input] : sorted) uses.push_back({Handles::of(*this).wrap(*node), input});
  return uses;
}

bool Graph::Value::has_type() const {
  return Handles::of(*this)->types().find(behind(*this)) != nullptr;
}

Graph::Type Graph::Value::type() const {
  const converter::Types& types = Handles::of(*this)->types();
  const converter::Operand* known = types.find(behind(*this));
  if (known == nullptr) {
    converter::refuse("the type of \"{}\" is unknown: {}", name(), types.fault(behind(*this)));
  }
  Type type{static_cast<nnp_type>(known->declared), {}};
  for (const converter::Dim& extent : known->value.shape()) {
    type.shape.push_back(extent.is_constant() ? Axis(extent.value()) : Axis(extent.str()));
  }
  return type;
}

std::optional<Array> Graph::Value::constant() const {
  if (const auto* stored = behind(*this).made_by<converter::Constant>()) {
    return converter::array_of(stored->tensor);
  }
  const converter::Operand* known = Handles::of(*this)->types().find(behind(*this));
  if (known == nullptr || !converter::is_constant(known->value)) return std::nullopt;
  const auto tensor = converter::tensor_of(converter::cast(known->value, known->declared));
  return tensor ? std::optional(converter::array_of(*tensor)) : std::nullopt;
}

}  // namespace nnplay
