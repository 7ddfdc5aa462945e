// What an ONNX operator is written against: one node's inputs and attributes.
//
// An operator is one function from a Call to its results, written with the builder, and one row in
// its family's table. The builder works out shapes and folds constants, so that function is all
// there is: docs/adding-an-operator.md walks through one.
//
// A Call records which attributes and inputs the function asks for. A node that has any other is
// refused, so what an operator does not implement cannot be ignored by oversight.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "converter/ir/builder/builder.h"

namespace nnplay::converter {

struct Attribute;
struct OnnxOp;
struct SequenceLayout;
class Expansion;

/// What an ONNX value has become: a tensor, a sequence, or nothing (an absent input or an empty
/// optional).
struct Operand {
  Operand() = default;
  Operand(Value value, ElementType declared = ElementType::None)
      : value(value), declared(declared) {}

  Value value;
  /// The type that ONNX gives the tensor. It differs from the value's only for 16-bit floats, which
  /// are float32 inside the graph. A float32 result that leaves this unset takes the declared type
  /// of the first float32 input.
  ElementType declared = ElementType::None;
  /// Only a model's output may have this: it is then so many of the value's last axes.
  std::optional<Dim> rank;
  /// The items; or, with a layout, the two tensors that packed_sequence.h describes.
  std::shared_ptr<const std::vector<Operand>> sequence;
  std::shared_ptr<const SequenceLayout> layout;
};

/// The type in which values of an ONNX type are computed.
ElementType computed_type(ElementType declared);
/// A tensor of any type as an operand, widened if it must be.
Operand widened(Value value);
/// `value` rounded to an ONNX type, as an operand of that type.
Operand converted(Value value, ElementType declared);

using Results = std::vector<Operand>;

class Call {
 public:
  Call(Expansion& expansion, const Node& node, const OnnxOp& op, Graph& graph,
       std::vector<Operand> operands)
      : expansion_(expansion),
        node_(node),
        op_(op),
        graph_(graph),
        operands_(std::move(operands)) {}

  /// Where the primitives go.
  Graph& graph() const { return graph_; }
  /// The operator's name, without its domain.
  const std::string& type() const;
  int64_t opset() const;
  /// Whether any node is one of ai.onnx.ml's encoders.
  bool model_encodes_categories() const;

  // ---- Inputs and outputs ----

  int input_count() const;
  /// Empty past the last.
  const Operand& operand(int index) const;
  Value input(int index) const;
  std::vector<Value> inputs() const;
  /// Absent if the node does not give it.
  Value optional_input(int index) const;
  /// The same, but an empty vector counts as absent too, as exporters mean it.
  Value nonempty_input(int index) const;

  /// An input that decides a rank or an axis, and so must be constant. The refusal names --const.
  Tensor constant_input(int index) const;
  /// An input of sizes or positions. If they depend on data, they are read at run time.
  std::vector<Dim> dims_input(int index, const Symbol& like = {}) const;
  /// A list whose length the operator implies, so that the model need not declare it.
  Value list_input(int index, int64_t length) const;
  Dim dim_input(int index, const Symbol& like = {}) const;

  int output_count() const;
  /// Whether anything uses an output. The results may stop after the last that is wanted.
  bool wants(int index) const;

  // ---- Attributes. Without a fallback, they are required. ----

  bool has(std::string_view name) const;
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {}) const;
  bool flag(std::string_view name, bool fallback = false) const {
    return integer(name, fallback ? 1 : 0) != 0;
  }
  float real(std::string_view name, std::optional<float> fallback = {}) const;
  std::string text(std::string_view name, const char* fallback = nullptr) const;
  /// The position of a string among `choices`, the first of which is the default.
  int choice(std::string_view name, std::initializer_list<std::string_view> choices) const;
  /// Empty if absent.
  std::vector<int64_t> integers(std::string_view name) const;
  std::vector<double> reals(std::string_view name) const;
  std::vector<std::string> texts(std::string_view name) const;
  std::optional<Tensor> tensor(std::string_view name) const;
  ElementType element_type(std::string_view name, std::optional<ElementType> fallback = {}) const;

  // ---- What was an attribute in earlier opsets and is an input in later ones ----

  std::optional<std::vector<int64_t>> integers_or_input(std::string_view name, int index) const;
  /// The input is a `list_input`. The attribute may have any length.
  std::optional<std::vector<Dim>> dims_or_input(std::string_view name, int index,
                                                int64_t length) const;

  // ---- What the function does not read ----

  /// Accepts these with any value, since they cannot change the result.
  void ignore(std::initializer_list<std::string_view> names) const;
  void ignore_input(int index) const { operand(index); }
  /// Refuses any value of an attribute but the default, which alone is implemented.
  void require_default(std::string_view name, float value) const;
  /// Refuses the first attribute or input that has been neither read nor ignored.
  void refuse_unread() const;

  /// The same node with one input replaced, to hand to another operator's function. What that reads
  /// counts as read here.
  Call with_input(int index, Operand operand) const;

  // ---- Subgraphs ----

  /// A graph attribute, and the values from outside that are its last inputs.
  struct Subgraph {
    const Graph& body;
    std::vector<Operand> captures;
  };
  Subgraph subgraph(std::string_view name) const;
  Expansion& expansion() const { return expansion_; }
  const Node& node() const { return node_; }

 private:
  struct Reads {
    std::set<const Attribute*> attributes;
    std::set<int> inputs;
  };

  const Attribute* find(std::string_view name) const;

  Expansion& expansion_;
  const Node& node_;
  const OnnxOp& op_;
  Graph& graph_;
  std::vector<Operand> operands_;
  std::shared_ptr<Reads> reads_ = std::make_shared<Reads>();
};

struct Operator {
  std::string_view name;
  Results (*expand)(const Call& call);
  /// What docs/operators.md says of its limits, if it has any.
  std::string_view note = {};
};

/// A table of operators, which is a section of docs/operators.md.
struct Family {
  std::string_view title;
  std::span<const Operator> operators;
  /// Empty for the default domain.
  std::string_view domain = {};
};

}  // namespace nnplay::converter
