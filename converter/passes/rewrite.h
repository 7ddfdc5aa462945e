// What passes are written with: the walk that applies a rule, and the parts of common patterns.
#pragma once

#include <functional>
#include <optional>

#include "converter/builder/builder.h"

namespace nnplay::converter {

/// Given the last node of a pattern, builds what replaces its output, or returns an absent value.
/// The replacement has the same type. Whatever else the rule builds is cleared away.
using Rule = std::function<Value(Node& node)>;

/// Applies `rule` to each node with one output, in order, and returns how often it fired. The new
/// nodes stand where that node stood, and take the origins of all the nodes that they leave dead.
int64_t rewrite(Graph& graph, const Rule& rule);

/// Whether just one input, and no output of the graph, needs the value.
inline bool has_one_use(Value value) { return value.uses().size() == 1; }

/// The node that makes `value`, if it is this element-wise function.
const Node* made_by(Value value, MapOp op);

/// The number that `value` is, if it is constant throughout and would not make `other` larger.
std::optional<double> number_beside(Value value, Value other);

/// A float32 Conv or MatMul that can take on more work: it has no activation yet, and nothing else
/// needs its result as it is.
struct Layer {
  Op op;
  /// By LayerInput.
  std::vector<Value> inputs;
  TensorType type;
  int channel_axis;

  static std::optional<Layer> making(Value value);

  /// `value` as a vector over the output's channels, if it is a constant that varies along no other
  /// axis and would not make the output larger.
  Value channel_vector(Value value) const;
  void set_activation(const Elementwise& activation);
  /// Adds the layer anew, as it now is.
  Value build() const { return add_primitive(op, inputs, type); }
};

}  // namespace nnplay::converter
