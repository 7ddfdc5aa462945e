// The primitives: the few ops that every ONNX operator expands into, and that passes rewrite.
//
// builder/builder.h makes them and works out their types; lower/ turns them into steps. Shapes are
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
struct Chain {
  NNP_PRIMITIVE(Chain);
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

/// The inputs of MatMul and Conv, which compute activation(x * weights + bias + residual). The bias
/// is a vector, and the residual broadcasts to the output. Both are optional, and float32 only.
enum LayerInput { kX, kWeights, kBias, kResidual };

/// x is [..., m, k] and the weights [..., k, n]; the leading axes broadcast.
struct MatMul {
  NNP_PRIMITIVE(MatMul);
  Elementwise activation;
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

  int64_t span() const { return (taps - 1) * dilation + 1; }
  bool operator==(const WindowAxis&) const = default;
};

using Window = std::vector<WindowAxis>;

/// x is float32 [n, c, 1 to 3 spatial axes], and the weights [outputs, c / groups, taps...].
struct Conv {
  NNP_PRIMITIVE(Conv);
  Window window;
  int64_t groups = 1;
  Elementwise activation;
};

/// x is as for Conv.
struct Pool {
  NNP_PRIMITIVE(Pool);
  PoolOp op;
  Window window;
};

/// Whether `node` only re-addresses its first input.
inline bool is_view(const Node& node) {
  return node.as<Reshape>() || node.as<Transpose>() || node.as<Broadcast>() || node.as<Slice>() ||
         node.as<Windows>();
}

}  // namespace nnplay::converter
