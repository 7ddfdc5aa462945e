// An ONNX model behind nnplay::Graph.
//
// The edits are those of converter::Graph, which refuses cycles. This adds what ONNX asks for:
// names that are unique, and types that suit each node. An edit that fails changes nothing.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "converter/authoring/definition.h"
#include "converter/authoring/types.h"

namespace nnplay::converter {

/// Operators that the user has defined.
struct UserOperators {
  FunctionLibrary functions;
  std::vector<const nnp_layer*> layers;

  void add_those_of(const OnnxModel& model);
};

class EditedModel {
 public:
  /// It takes over the model's graph.
  EditedModel(OnnxModel loaded, int64_t opset);
  EditedModel(const EditedModel&) = delete;
  EditedModel& operator=(const EditedModel&) = delete;
  ~EditedModel() = default;

  Graph& graph() const { return *model.graph; }
  /// They are worked out when they are first needed.
  Types& types();
  /// Lets go of them if they keep much alive that the graph no longer has.
  void trim_types();

  /// Null if there is none.
  Node* find_node(const std::string& name) const;
  /// An output of the graph, or else any value. Absent if there is none.
  Value find_value(const std::string& name) const;
  static std::string node_name(Node& node);
  /// Inputs are also known by keys, which do not move down as their indices do.
  int key_of(Value value) const;
  Value value_at(Node& node, int key) const;

  Value add_input(const Declaration& input);
  void remove_input(Value input);
  /// The name may be empty. The type counts only while the value has none.
  void add_output(Value value, Declaration output);
  void remove_output(int index);
  void rename_output(int index, const std::string& name);
  Value add_constant(const Tensor& tensor, const std::string& name);
  void rename(Value value, const std::string& name);

  /// An empty name is made from the operator's.
  Node& add_node(const Definition& definition, int outputs, const std::string& name);
  void remove_node(Node& node);
  void redefine(Node& node, const Definition& definition);
  /// Points each of these inputs, which may be the sink's, at `value`.
  void update_edges(const std::vector<Use>& uses, Value value);

  /// Does `edit` with these operators added, or neither.
  void with_operators(const UserOperators& added, const std::function<void()>& edit);

  OnnxModel model;
  /// Of new nodes.
  int64_t opset;

 private:
  using Redefinitions = std::vector<std::pair<Node*, Definition>>;

  void redefine_all(const Redefinitions& changes, const std::vector<Value>& outputs);
  /// Follows a change of these nodes, and of the outputs from `old_outputs`, with their types.
  void retype(const std::vector<Node*>& changed, const std::vector<Value>& old_outputs);
  void hand_over_name(int output, Value from);
  void set_name(Value value, const std::string& name);
  bool can_take_a_name(Value value) const;
  void check_unused_name(const std::string& name) const;
  std::string fresh_name(const std::string& stem) const;

  std::optional<Types> types_;
  /// Entries outlive their nodes and their names, so a lookup checks them.
  std::unordered_map<std::string, Node*> nodes_by_name_;
  std::unordered_map<std::string, std::pair<Node*, int>> keys_by_name_;
  /// The nodes that have had subgraphs.
  std::set<Node*> holders_;
  /// They rise.
  std::vector<int> input_keys_;
  int next_key_ = 0;
};

}  // namespace nnplay::converter
