// The primitives: the few ops that every ONNX operator expands into, and that passes rewrite.
//
// ir/builder/ makes them and works out their types; backend/ turns them into steps. Shapes are
// logical (a convolution's is NCHW); only lowering decides how a tensor lies in memory. Axes are
// never negative, and whatever a node's output type says is not repeated in its op.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "converter/ir/graph/graph.h"
#include "converter/ir/graph/tensor.h"
#include "schema/map_op.h"

namespace nnplay::converter {

using schema::PoolOp;
using schema::ReduceOp;
using schema::ScatterOp;

#define NNP_PRIMITIVE(Kind)                        \
  static constexpr std::string_view kName = #Kind; \
  bool operator==(const Kind&) const = default

// ---- What is known before the data ----

struct Constant {
  NNP_PRIMITIVE(Constant);
  Tensor tensor;
};

/// A small tensor of integers or booleans that depend on symbols alone, such as a shape.
struct Dims {
  NNP_PRIMITIVE(Dims);
  std::vector<Dim> values;
};

/// Defines symbols from the elements of its int64 input: how data becomes a size.
struct ReadDims {
  NNP_PRIMITIVE(ReadDims);
  std::vector<Dim> symbols;
};

/// Fails the run unless the condition holds. Each "{}" in the message stands for an argument.
struct Check {
  NNP_PRIMITIVE(Check);
  Dim condition;
  std::string message;
  std::vector<Dim> arguments;
};

/// A vector of uniform numbers between 0 and 1, new in each run.
struct Random {
  NNP_PRIMITIVE(Random);
  uint64_t seed;
  /// Set unless the model gives the seed.
  bool mixes_player_seed = false;
};

// ---- Views, which move no data unless a consumer needs it moved ----

struct Reshape {
  NNP_PRIMITIVE(Reshape);
};

/// Output axis i is input axis permutation[i].
struct Transpose {
  NNP_PRIMITIVE(Transpose);
  std::vector<int> permutation;
};

struct Broadcast {
  NNP_PRIMITIVE(Broadcast);
};

/// Along `axis`, output i is input start + i * step.
struct Slice {
  NNP_PRIMITIVE(Slice);
  int axis;
  Dim start;
  Dim step;
};

/// Sliding windows: output [.., i, .., t] is input [.., i * step + t * dilation, ..].
struct Windows {
  NNP_PRIMITIVE(Windows);
  int axis;
  Dim step;
  Dim dilation;
};

struct Concat {
  NNP_PRIMITIVE(Concat);
  int axis;
};

// ---- Tensor arithmetic ----

/// One function of inputs that broadcast as in NumPy.
struct Elementwise {
  NNP_PRIMITIVE(Elementwise);
  MapOp op = MapOp::Identity;
  float alpha = 0;
  float beta = 0;
};

/// Several Elementwise nodes fused. Values are numbered: the inputs, then the links' results, of
/// which the last is the output.
struct FusedMap {
  NNP_PRIMITIVE(FusedMap);
  struct Link {
    Elementwise function;
    ElementType result;
    std::vector<int> operands;
    bool operator==(const Link&) const = default;
  };
  std::vector<Link> links;
};

/// The reduced axes stay, with extent 1.
struct Reduce {
  NNP_PRIMITIVE(Reduce);
  ReduceOp op;
  /// Ascending.
  std::vector<int> axes;
};

/// Along the last axis, as are Softmax and Norm.
struct Prefix {
  NNP_PRIMITIVE(Prefix);
  ReduceOp op;
  bool exclusive;
};

struct Softmax {
  NNP_PRIMITIVE(Softmax);
  bool logarithm;
};

/// Inputs: x, scale?, bias?
struct Norm {
  NNP_PRIMITIVE(Norm);
  float epsilon;
  bool rms;
};

/// Which element of `data` a position p in a gather's result, or a scatter's updates, stands for.
/// Each axis of `data` is either walked or indexed.
struct Indexing {
  /// For each axis of p, the axis of `data` that takes that coordinate, or -1.
  std::vector<int> walked;
  /// The k axes of `data` that take their coordinates from indices[p, 0 .. k).
  std::vector<int> indexed;
  bool operator==(const Indexing&) const = default;
};

/// Inputs: data, indices, which broadcast to [p.., k].
struct Gather {
  NNP_PRIMITIVE(Gather);
  Indexing indexing;
};

/// Inputs: data, indices, updates.
struct Scatter {
  NNP_PRIMITIVE(Scatter);
  Indexing indexing;
  ScatterOp op;
};

// ---- Layers ----

/// Quantisation parameters: each byte of a uint8 tensor stands for (byte - zero) * scale.
struct QuantParams {
  float scale = 1;
  int zero = 0;
  bool operator==(const QuantParams&) const = default;
};

/// The arithmetic in which a layer multiplies and sums.
enum class LayerPrecision {
  /// That of its operands' own type.
  Full,
  /// Bytes times constant int8 weights, summed in int32, as schema/integer_steps.fbs defines it. x
  /// is uint8, or float32 that is quantised row by row. A MatMul's weights are one matrix.
  Int8,
};

/// The inputs of MatMul and Conv, which compute activation(x * weights + bias + residual). The bias
/// is a vector, and the residual broadcasts to the output. Both are optional, for float32 sums.
enum LayerInput { kX, kWeights, kBias, kResidual };
/// The further inputs at LayerPrecision::Int8, all optional. The first three are constant vectors
/// with an element for each output channel, and the others are scalars.
struct Int8Input {
  enum { kOffsets = kResidual + 1, kWeightZeros, kScales, kXZero, kXScale, kCount };
};

/// What the layers, MatMul and Conv, have in common.
struct LayerOp {
  Elementwise activation;
  LayerPrecision precision = LayerPrecision::Full;
  /// Of the residual and of the output, where those are bytes.
  QuantParams residual;
  QuantParams y;
  bool operator==(const LayerOp&) const = default;
};

/// x is [..., m, k] and the weights [..., k, n]; the leading axes broadcast.
struct MatMul : LayerOp {
  NNP_PRIMITIVE(MatMul);
};

/// One spatial axis of a convolution or pooling, with every convention made explicit. The padding
/// after is what the model asked for: the last window may stop short of it or hang over it.
struct WindowAxis {
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  Dim pad_before = 0;
  Dim pad_after = 0;
  /// Whether a last window that hangs over the padding counts, if it starts before the padding.
  bool round_up = false;
  /// Whether a run may have no window, as a stream's block can. The builder allows no such thing.
  bool may_be_empty = false;

  int64_t span() const { return (taps - 1) * dilation + 1; }
  /// Whether each output position reads the same position of the input, and no other.
  bool is_pointwise() const {
    return taps == 1 && stride == 1 && pad_before == 0 && pad_after == 0;
  }
  bool operator==(const WindowAxis&) const = default;
};

using Window = std::vector<WindowAxis>;

/// x is [n, c, 1 to 3 spatial axes], and the weights [outputs, c / groups, taps...]. At full
/// precision both are float32.
struct Conv : LayerOp {
  NNP_PRIMITIVE(Conv);
  Window window;
  int64_t groups = 1;
};

/// x is float32, and shaped as for Conv.
struct Pool {
  NNP_PRIMITIVE(Pool);
  PoolOp op;
  Window window;
};

/// Null unless the node is a Conv or a MatMul, of any precision.
inline const LayerOp* as_layer(const Node& node) {
  if (const auto* conv = node.as<Conv>()) return conv;
  return node.as<MatMul>();
}

inline bool is_layer_at(const Node& node, LayerPrecision precision) {
  return as_layer(node) != nullptr && as_layer(node)->precision == precision;
}

/// Null unless the node is this kind of layer, at LayerPrecision::Full. A pass must ask so if it
/// takes x or the weights for the numbers that they hold, or rebuilds the layer from its first four
/// inputs.
template <class Kind>
const Kind* at_full_precision(const Node& node) {
  return is_layer_at(node, LayerPrecision::Full) ? node.as<Kind>() : nullptr;
}

/// Whether the node is of a kind that another back end than the native one may run.
inline bool can_be_placed(const Node& node) {
  return is_layer_at(node, LayerPrecision::Full) || node.as<Pool>();
}

/// The op of `layer`, a Conv or a MatMul, with `common` in place of the fields that they share.
inline Op with_layer_op(const Op& layer, const LayerOp& common) {
  const auto* conv = layer.as<Conv>();
  return conv != nullptr ? Op(Conv{common, conv->window, conv->groups}) : Op(MatMul{common});
}

/// Whether the node is a Conv that filters each channel on its own.
inline bool is_depthwise(const Node& node) {
  const auto* conv = node.as<Conv>();
  return conv != nullptr && conv->groups > 1 && node.input(kWeights).extent(1) == 1 &&
         node.output().extent(1) == conv->groups;
}

/// Whether `node` only re-addresses its first input.
inline bool is_view(const Node& node) {
  return node.as<Reshape>() || node.as<Transpose>() || node.as<Broadcast>() || node.as<Slice>() ||
         node.as<Windows>();
}

/// What a chain of views begins with. A very long one is not followed to its end, or a graph made
/// of views would take quadratic time.
inline Value under_views(Value value) {
  constexpr int kLongestChain = 32;
  for (int i = 0; i < kLongestChain && is_view(*value.node); ++i) value = value.node->input(0);
  return value;
}

}  // namespace nnplay::converter
