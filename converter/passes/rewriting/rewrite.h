// What passes are written with: the walk that applies a rule, and the parts of common patterns.
#pragma once

#include <cmath>
#include <functional>
#include <optional>

#include "converter/ir/builder/builder.h"

namespace nnplay::converter {

/// Given the last node of a pattern, builds what replaces its output, or returns an absent value.
/// A replacement whose type cannot be proved the same is dropped, as is all else that it builds.
using Rule = std::function<Value(Node& node)>;

/// Applies `rule` to each node with one output, in order, and returns how often it fired. The new
/// nodes stand where that node stood, and take the origins of all the nodes that they leave dead.
/// New layers take the back end of the dead ones, which a rule must see to be placed alike.
int64_t rewrite(Graph& graph, const Rule& rule);

/// `graph` and all the subgraphs within it. No pass adds or removes one.
std::vector<Graph*> graphs_in(Graph& graph);

inline bool is_native(const Node& node) { return node.backend == schema::Backend::Native; }

/// Whether just one input, and no output of the graph, needs the value.
inline bool has_one_use(Value value) { return value.uses().size() == 1; }

/// Whether `value` is a constant with one use, so that a changed copy takes its place in the file.
bool is_own_constant(Value value);

/// The largest magnitude in a constant; infinite if it holds a NaN.
double largest_magnitude(Value constant);
inline bool is_finite(Value constant) { return std::isfinite(largest_magnitude(constant)); }

/// Whether `image` comes from a convolution or pooling, which store the channels innermost.
bool lies_channels_last(Value image);

/// The node that makes `value`, if it is this element-wise function.
const Node* made_by(Value value, MapOp op);

/// The number that `value` is, if it is constant throughout and would not make `other` larger.
std::optional<double> number_beside(Value value, Value other);

/// `value` as a vector along one axis of `shape`, if it is a constant that varies along no other
/// axis and would not make that shape larger.
Value vector_along(Value value, const Shape& shape, int axis);

/// Null if `node` is no layer.
const Elementwise* fused_activation(const Node& node);

/// The axis of a layer's result along which its bias lies.
int channel_axis_of(const Node& layer);

/// A copy of a Conv or MatMul node, of any precision, that a rule changes and then builds.
struct Layer {
  explicit Layer(const Node& node);
  /// The layer that makes `value`, if it can take on more work: it has a float32 result and no
  /// activation yet, and nothing else needs that result as it is.
  static std::optional<Layer> making(Value value);

  /// Adds the layer anew, as it now is.
  Value build() const { return add_primitive(with_layer_op(op, common), inputs, type); }

  /// The node's own op, whose shared fields `common` replaces.
  Op op;
  LayerOp common;
  /// By LayerInput.
  std::vector<Value> inputs;
  TensorType type;
  int channel_axis;
};

}  // namespace nnplay::converter
