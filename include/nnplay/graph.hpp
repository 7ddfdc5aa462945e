// Building and editing a model before it is compiled. Link nnplay::converter.
//
//   nnplay::Graph graph("model.onnx");
//   auto scores = graph.add_node("Softmax", {graph.value("logits")}, {{"axis", -1}}).output();
//   graph.add_output(scores, "scores");
//   graph.compile("model.nnp");
//
// A graph is a DAG of ONNX operators with numbered inputs and outputs, between one source, whose
// outputs are the graph's inputs, and one sink, whose inputs are its outputs. A data edge carries a
// Value; a control edge only says "before". The nodes form a list in which each comes after all
// that it depends on.
//
// Whatever fails throws ConvertError, and leaves the graph as it was. That includes an edit that
// would make a cycle or a type mismatch, there or downstream, and the use of a handle whose node is
// removed or belongs to another graph. A graph and its handles serve one thread at a time.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "nnplay/codegen.hpp"
#include "nnplay/converter.hpp"

namespace nnplay {

namespace converter {
class EditedModel;
class Node;
struct Handles;
}  // namespace converter

class Graph {
 public:
  class Node;
  class Value;
  struct Subgraph;
  struct Attribute;
  using Attributes = std::map<std::string, Attribute>;

  /// A number, or a size that is known only at run time: `{"batch", 3, 224, 224}`.
  struct Axis {
    template <std::integral Integer>
    Axis(Integer extent) : extent(static_cast<int64_t>(extent)) {}
    Axis(std::string name) : name(std::move(name)) {}
    Axis(const char* name) : name(name) {}

    /// Negative if dynamic.
    int64_t extent = -1;
    /// Of a dynamic axis: the name of the input's axis that it equals, or else an expression.
    std::string name;

    bool operator==(const Axis&) const = default;
  };

  struct Type {
    nnp_type element = NNP_FLOAT32;
    std::vector<Axis> shape;

    bool operator==(const Type&) const = default;
  };

  /// Input number `input` of a node.
  struct Use;

  struct NodeOptions {
    /// Unique among the nodes. By default it is made from the operator's.
    std::string name;
    int outputs = 1;
    /// Empty for ONNX's own operators.
    std::string domain;
    /// The version of the domain whose meaning the node has. By default `opset()`, or the first
    /// that has the operator if that is later; for another domain, the version in use, or 1.
    int64_t opset = 0;
  };

  /// The opset of new nodes, unless the model's is later.
  static constexpr int64_t kDefaultOpset = 21;

  Graph();
  /// Copies a model. It may use operators that nnplay lacks: what they compute has no known type.
  explicit Graph(const OnnxSource& onnx);
  /// A copy has nodes of its own, and shares the data of constants. Handles follow a move.
  Graph(const Graph& other);
  Graph(Graph&& other) noexcept = default;
  Graph& operator=(const Graph& other);
  Graph& operator=(Graph&& other) noexcept = default;
  ~Graph() = default;

  // ---- Walking ----

  Node source() const;
  Node sink() const;
  /// Those between the source and the sink, constants too, in the order of execution.
  std::vector<Node> nodes() const;
  std::vector<Value> inputs() const;
  std::vector<Value> outputs() const;
  std::vector<std::string> output_names() const;
  /// By name.
  Node node(const std::string& name) const;
  Value value(const std::string& name) const;

  // ---- Inputs, outputs and constants ----

  Value add_input(const std::string& name, const Type& type);
  /// Nothing may use it.
  void remove_input(const Value& input);
  /// By default the output has the value's name. Otherwise the value takes the output's, unless it
  /// is an input or an output already.
  void add_output(const Value& value, const std::string& name = {});
  /// The same for a value that has no type, whose output `save` would otherwise refuse.
  void add_output(const Value& value, const std::string& name, const Type& type);
  void remove_output(const std::string& name);
  /// Its value is renamed too if it has the same name. Other outputs of that value keep theirs.
  void rename_output(const std::string& name, const std::string& new_name);
  /// Copies the data.
  Value add_constant(const Array& array, const std::string& name = {});
  /// An input or an output that has the value's name is renamed with it.
  void rename(const Value& value, const std::string& name);

  // ---- Nodes ----

  /// An operator of ONNX, a function, or a user's layer. `Value{}` leaves out an optional input.
  Node add_node(const std::string& op, const std::vector<Value>& inputs);
  Node add_node(const std::string& op, const std::vector<Value>& inputs,
                const Attributes& attributes);
  Node add_node(const std::string& op, const std::vector<Value>& inputs,
                const Attributes& attributes, const NodeOptions& options);
  /// A node like `node` on the same inputs, under a new name and without its control edges.
  Node copy_node(const Node& node);
  /// The same on other inputs. `node` may be another graph's.
  Node copy_node(const Node& node, const std::vector<Value>& inputs);
  /// Nothing may use its outputs. Its control edges go with it.
  void remove_node(const Node& node);
  /// Removes every node that no output needs, and returns how many.
  size_t prune();

  void set_attribute(const Node& node, const std::string& name, const Attribute& attribute);
  void remove_attribute(const Node& node, const std::string& name);
  /// As ConvertOptions::placements does, which overrides it. `std::nullopt` undoes it.
  void place(const Node& node, std::optional<Backend> backend);

  // ---- Edges ----

  /// Gives a node an input that it lacks. An optional input that is skipped stays absent.
  void add_edge(const Value& from, const Node& to, int input);
  /// Points an input at another value, which may be of another type if everything downstream is
  /// valid with that, and the graph's outputs keep their element types.
  void update_edge(const Value& from, const Node& to, int input);
  /// Takes away an input that the operator can do without.
  void remove_edge(const Node& to, int input);
  /// Updates every edge that carries `value`, the graph's outputs too, except those that
  /// `replacement` is computed from. So it can put a new node behind an old one.
  void replace_uses(const Value& value, const Value& replacement);
  /// Keeps `to` behind `from` in the list, from which the steps get their order unless a fusion
  /// joins nodes across it. It does not keep a node whose result is unused.
  void add_control_edge(const Node& from, const Node& to);
  void remove_control_edge(const Node& from, const Node& to);

  // ---- The model around the graph ----

  /// Adds the functions of an ONNX model. An identical duplicate is ignored, and a different one
  /// refused.
  void add_function_library(const OnnxSource& library);
  /// Makes the user's layers known, for types and for compiling. They must outlive the graph.
  void add_layers(const std::vector<const nnp_layer*>& layers);
  /// Those, and the ones that came with a subgraph or a copied node. Loading the result needs them.
  std::vector<const nnp_layer*> layers() const;

  /// The version of ONNX's operators in which new nodes are written. Old nodes keep theirs.
  int64_t opset() const;
  void set_opset(int64_t opset);
  std::map<std::string, std::string> metadata() const;
  void set_metadata(const std::map<std::string, std::string>& metadata);

  // ---- Results ----

  /// As `convert`, `convert_to_memory` and `generate_c`.
  ConvertSummary compile(const std::string& nnp_path, const ConvertOptions& options = {}) const;
  std::vector<std::byte> compile_to_memory(const ConvertOptions& options = {},
                                           ConvertSummary* summary = nullptr) const;
  CodegenSummary generate_c(const std::string& folder, const CodegenOptions& options = {}) const;

  /// Writes ONNX, whole or not at all, in the latest opset of any node: older ones are upgraded.
  /// Past 2 GB, or with `external_data`, large constants go to a file beside it. Each output needs
  /// a type.
  void save(const std::string& onnx_path, bool external_data = false) const;
  /// The same in memory, up to 2 GB.
  std::vector<std::byte> to_onnx() const;
  /// The same, but an output may lack a type. nnplay reads that; other tools may not.
  std::vector<std::byte> to_draft_onnx() const;

 private:
  friend struct converter::Handles;
  std::shared_ptr<converter::EditedModel> model_;
};

/// A handle on a node. It keeps its graph's contents alive.
class Graph::Node {
 public:
  Node() = default;
  /// False once the node is removed.
  explicit operator bool() const;
  bool operator==(const Node&) const = default;
  size_t hash() const;

  std::string name() const;
  /// "Conv"; or "Constant", "Source" or "Sink".
  std::string op() const;
  std::string domain() const;
  /// 0 for the source, the sink and an initializer.
  int64_t opset() const;
  Attributes attributes() const;
  std::optional<Backend> placement() const;

  /// The operator's own, and then what its subgraphs capture.
  std::vector<Value> inputs() const;
  std::vector<Value> outputs() const;
  Value output(int index = 0) const;
  std::vector<Node> control_inputs() const;
  std::vector<Node> control_outputs() const;

 private:
  friend struct converter::Handles;
  std::shared_ptr<converter::EditedModel> model_;
  converter::Node* node_ = nullptr;
};

/// A handle on an output of a node.
class Graph::Value {
 public:
  Value() = default;
  /// False for an absent input, and once the value is removed.
  explicit operator bool() const;
  bool operator==(const Value&) const = default;
  size_t hash() const;

  std::string name() const;
  Node node() const;
  int index() const;
  /// In the order of the nodes.
  std::vector<Use> uses() const;

  /// False for a sequence, and behind a node that nnplay cannot convert as it stands.
  bool has_type() const;
  /// Throws the reason if it has none.
  Type type() const;
  /// Its data, if that does not depend on the inputs. Here and in `type`, the inputs' axes of one
  /// name are taken to be equal.
  std::optional<Array> constant() const;

 private:
  friend struct converter::Handles;
  Node node_;
  /// Its index; for an input, a number that the removal of others does not change.
  int key_ = 0;
};

struct Graph::Use {
  Node node;
  int input = 0;

  bool operator==(const Use&) const = default;
};

/// A branch or a loop's body, which a node holds as a copy. It sees nothing of the graph around it
/// but `captures`, which are passed as its last inputs.
struct Graph::Subgraph {
  Graph body;
  std::vector<Value> captures;
};

struct Graph::Attribute {
  template <std::integral Integer>
  Attribute(Integer integer) : value(static_cast<int64_t>(integer)) {}
  template <std::floating_point Real>
  Attribute(Real real) : value(static_cast<float>(real)) {}
  Attribute(const char* text) : value(std::string(text)) {}
  Attribute(std::string text) : value(std::move(text)) {}
  template <std::integral Integer>
  Attribute(std::initializer_list<Integer> integers)
      : value(std::vector<int64_t>(integers.begin(), integers.end())) {}
  template <std::floating_point Real>
  Attribute(std::initializer_list<Real> reals)
      : value(std::vector<float>(reals.begin(), reals.end())) {}
  template <std::convertible_to<std::string_view> Text>
  Attribute(std::initializer_list<Text> texts)
      : value(std::vector<std::string>(texts.begin(), texts.end())) {}
  Attribute(std::vector<int64_t> integers) : value(std::move(integers)) {}
  Attribute(std::vector<float> reals) : value(std::move(reals)) {}
  Attribute(std::vector<std::string> texts) : value(std::move(texts)) {}
  Attribute(Array tensor) : value(std::move(tensor)) {}
  Attribute(Subgraph subgraph) : value(std::move(subgraph)) {}

  std::variant<int64_t, float, std::string, std::vector<int64_t>, std::vector<float>,
               std::vector<std::string>, Array, Subgraph>
      value;
};

}  // namespace nnplay
