// The builder: an array language in which operators and passes write primitives.
//
// Each function checks its arguments, works out the type of its result and adds nodes at the
// graph's cursor. It does as much as it can at once: constants are folded by the graph's Evaluator,
// arithmetic on shapes becomes Dims, and what would change nothing adds nothing. So the result may
// be any kind of node, or one of the arguments. A condition on sizes that cannot be proved becomes
// a run-time check.
//
// Axes may be negative. Types are never promoted. There is no arithmetic on 16-bit floats, which
// are widened where they enter the graph.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "converter/base/error.h"
#include "converter/ir/graph/primitives.h"

namespace nnplay::converter {

using Axes = std::vector<int64_t>;

/// The axes of a tensor of `rank`, from `first` on.
Axes axes_from(int first, int rank);

// ---- Nodes, constants and sizes ----

/// Adds a primitive, or the constant that it comes to. The caller vouches for the types.
std::vector<Value> add_primitive(Graph& graph, Op op, const std::vector<Value>& inputs,
                                 std::vector<TensorType> outputs);
Value add_primitive(Op op, const std::vector<Value>& inputs, TensorType output);

Value constant(Graph& graph, Tensor tensor);
/// A scalar of `like`'s element type, in its graph.
Value scalar_like(Value like, double value);
Value scalar_like(Value like, const Dim& value);
/// The value that no other is below (minus infinity for floats), or above.
Value lowest_like(Value like);
Value highest_like(Value like);
/// A vector of int64.
Value dims(Graph& graph, const std::vector<Dim>& values);
/// 0, 1, .. count - 1
Value iota(Graph& graph, const Dim& count, ElementType type = ElementType::I64);

/// Whether `x` is a constant or a view of one; and then its data, which may take a copy.
bool is_constant(Value x);
std::optional<Tensor> tensor_of(Value x);
/// What is stored for a constant or a view of one: the whole tensor behind the views.
const Tensor& stored_tensor(Value constant);
/// The number that every element of `x` is, if `x` is a constant scalar or a broadcast of one.
std::optional<double> uniform_value(Value x);
/// The elements of a small integer or boolean tensor, if they depend on symbols alone.
std::optional<std::vector<Dim>> known_dims(Value x);
/// The same for any such tensor of static shape: what is not known is read at run time into new
/// symbols, with `like`'s bounds and typical value. The caller vouches for the bounds.
std::vector<Dim> read_dims(Value x, const Symbol& like = {});

/// Makes sure that `condition` holds: now if it is constant, and otherwise at run time. Each "{}"
/// in the message stands for an argument. The node and the inputs involved are added to it.
void require(Graph& graph, const Dim& condition, std::string_view message,
             const std::vector<Dim>& arguments = {});
/// Requires x == y, and returns the simpler of them. `what` is a plural: "inner extents".
Dim require_equal(Graph& graph, const Dim& x, const Dim& y, std::string_view what);
/// `text` with its braces doubled, to be part of such a message.
std::string escape_braces(std::string_view text);

// ---- Views ----

Value reshape(Value x, const Shape& shape);
/// Inserts axes of extent 1, numbered as in the result; or removes them.
Value unsqueeze(Value x, const Axes& axes);
Value squeeze(Value x, const Axes& axes);
/// Merges the axes from `begin` up to `end` into one.
Value merge_axes(Value x, int begin, int end);
/// Replaces one axis by several.
Value split_axis(Value x, int64_t axis, const Shape& extents);
Value transpose(Value x, const Axes& permutation);
Value move_axis(Value x, int64_t from, int64_t to);
Value swap_axes(Value x, int64_t first, int64_t second);
/// The shape that two shapes broadcast to.
Shape broadcast_shapes(Graph& graph, const Shape& x, const Shape& y);
/// `x` stretched to exactly `shape`.
Value broadcast_to(Value x, const Shape& shape);
/// `count` elements from `start`, which must all exist.
Value slice(Value x, int64_t axis, const Dim& start, const Dim& count, const Dim& step = 1);
/// Element `index` along `axis`, which goes.
Value pick(Value x, int64_t axis, const Dim& index);
Value reverse(Value x, int64_t axis);
/// `count` windows along `axis`, whose `taps` become a new last axis. They must all lie inside x.
Value windows(Value x, int64_t axis, const Dim& count, const Dim& step, const Dim& taps,
              const Dim& dilation = 1);
Value concat(const std::vector<Value>& parts, int64_t axis);
/// Pads one axis with a scalar. A negative amount crops.
Value pad(Value x, int64_t axis, const Dim& before, const Dim& after, Value fill);

// ---- Element-wise arithmetic, which broadcasts ----

Value elementwise(const Elementwise& function, const std::vector<Value>& operands);
inline Value apply(MapOp op, Value x, float alpha = 0, float beta = 0) {
  return elementwise({op, alpha, beta}, {x});
}
inline Value apply(MapOp op, Value x, Value y) { return elementwise({op}, {x, y}); }
Value cast(Value x, ElementType type);
inline Value select(Value condition, Value then, Value otherwise) {
  return elementwise({MapOp::Select}, {condition, then, otherwise});
}
Value negation(Value condition);
/// log(1 + x), precise where x is too small to change 1.
Value log_one_plus(Value x);

/// Defines a function of two operands, either of which may be a number, and the second a Dim.
#define NNP_BINARY(name, op)                                                              \
  inline Value name(Value x, Value y) { return apply(MapOp::op, x, y); }                  \
  inline Value name(Value x, double y) { return apply(MapOp::op, x, scalar_like(x, y)); } \
  inline Value name(double x, Value y) { return apply(MapOp::op, scalar_like(y, x), y); } \
  inline Value name(Value x, const Dim& y) { return apply(MapOp::op, x, scalar_like(x, y)); }
NNP_BINARY(operator+, Add)
NNP_BINARY(operator-, Sub)
NNP_BINARY(operator*, Mul)
NNP_BINARY(operator/, Div)
NNP_BINARY(min, Min)
NNP_BINARY(max, Max)
NNP_BINARY(equal, Equal)
NNP_BINARY(not_equal, NotEqual)
NNP_BINARY(less, Less)
NNP_BINARY(less_equal, LessEqual)
#undef NNP_BINARY
inline Value operator-(Value x) { return apply(MapOp::Neg, x); }
inline Value both(Value x, Value y) { return apply(MapOp::And, x, y); }
inline Value either(Value x, Value y) { return apply(MapOp::Or, x, y); }

// ---- Reductions and indexing ----

Value reduce(ReduceOp op, Value x, const Axes& axes, bool keep_axes = true);
/// The running Sum or Product.
Value prefix(ReduceOp op, Value x, int64_t axis, bool exclusive = false);
Value softmax(Value x, int64_t axis, bool logarithm = false);
/// Normalises the last axis. `scale` and `bias` are optional, and broadcast.
Value norm(Value x, Value scale, Value bias, float epsilon, bool rms = false);

/// The general forms; see Indexing. `indices` broadcasts to `shape`, or the updates', followed by
/// k.
Value gather(Value data, Value indices, const Indexing& indexing, const Shape& shape);
Value scatter(Value data, Value indices, Value updates, const Indexing& indexing, ScatterOp op);
/// ONNX's Gather: the axes of `indices` take the place of `axis`.
Value take(Value data, Value indices, int64_t axis);
/// ONNX's GatherElements: the result has the shape of `indices`.
Value take_along(Value data, Value indices, int64_t axis);
/// For each of `values` [..., m], how many of the rising `sorted` [..., n] are less, but at most
/// n - 1. A binary search, so n must be fixed and not 0.
Value search_sorted(Value sorted, Value values);
/// The position (int64) of each element of x among the rising and distinct `keys`, which have its
/// type, or their count if it is none of them.
Value find_among(const Tensor& keys, Value x);
/// The Indexing of take_along, for ScatterElements.
Indexing along_axis(int rank, int axis);

// ---- Layers, on any type ----

/// NumPy's matmul, vectors included.
Value matmul(Value a, Value b);
/// x is [n, c, spatial...], the weights [outputs, c / groups, taps...], and the bias is optional.
Value conv(Value x, Value weights, Value bias, const Window& window, int64_t groups = 1);
Value pool(PoolOp op, Value x, const Window& window);
/// How many windows fit along an axis of this extent.
Dim window_count(const WindowAxis& axis, const Dim& extent);
/// The spatial extents of a layer's output. It refuses a window that does not fit x.
Shape checked_window_counts(Value x, const Window& window);
/// The windows of x, padded with the scalar `fill`, as [n, c, windows..., taps...].
Value unfold(Value x, const Window& window, Value fill);
/// A vector of one value per channel, shaped to broadcast against a tensor [n, c, ...] of `rank`.
Value per_channel(Value vector, int rank);

}  // namespace nnplay::converter
