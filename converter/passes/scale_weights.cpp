// Applies the gate of a squeeze-and-excite block to the next layer's weights, not to the image.
//
//   conv(x * gate, w)   =>   matmul(x, w * gate), for each image of the batch
//
// The convolution is native and pointwise, has constant weights of its own, and alone needs the
// product. The gate has one value for each channel of each image, and the image has several times
// as many elements as the weights. The gate comes from a sigmoid, so no weight overflows under it.
// The weights are not hand-written, and the model cannot tell the result's last bit.
#include <algorithm>

#include "converter/passes/rewriting/exactness.h"
#include "converter/passes/rewriting/rewrite.h"
#include "converter/passes/rewriting/sensitivity.h"

namespace nnplay::converter {
namespace {

/// The weights must be scaled and then packed, in two steps too small to share among threads.
constexpr double kFewestPixelsPerOutput = 6;

bool is_at_most_one(Value gate) {
  const Node& maker = *under_views(gate).node;
  const Elementwise* function =
      maker.as<Elementwise>() ? maker.as<Elementwise>() : fused_activation(maker);
  return function != nullptr &&
         (function->op == MapOp::Sigmoid || function->op == MapOp::HardSigmoid);
}

Value scale(Node& node, const Sensitivity& sensitivity) {
  const auto* conv = at_full_precision<Conv>(node);
  if (conv == nullptr || !is_native(node) || conv->groups != 1 ||
      !std::ranges::all_of(conv->window, &WindowAxis::is_pointwise) ||
      !is_own_constant(node.input(kWeights)))
    return {};
  const Value gated = node.input(kX);
  const Value y = node.output();
  const Node* product = made_by(gated, MapOp::Mul);
  if (product == nullptr || !has_one_use(gated)) return {};
  const int rank = y.rank();
  double pixels = 1;
  for (int axis = 2; axis < rank; ++axis) pixels *= static_cast<double>(y.extent(axis).typical());
  if (pixels < kFewestPixelsPerOutput * static_cast<double>(y.extent(1).typical())) return {};
  if (is_hand_written(node) || sensitivity.tells_of_sums(node, kLastBit)) return {};

  for (const int side : {0, 1}) {
    const Value x = product->input(side);
    const Value gate = product->input(1 - side);
    if (x.type() != gated.type() || gate.rank() != rank || !is_at_most_one(gate) ||
        element_count(part_of(gate.shape(), 2, rank)) != 1) {
      continue;
    }
    // [n, 1..., channels, outputs], whose leading axes broadcast over all but the last of x's
    // pixels.
    const Value matrix = swap_axes(merge_axes(node.input(kWeights), 1, rank), 0, 1);
    const Value weights = matrix * swap_axes(gate, 1, -2);
    Value residual = node.input(kResidual);
    if (residual) residual = move_axis(broadcast_to(residual, y.shape()), 1, -1);
    const Shape shape = joined(joined({y.extent(0)}, part_of(y.shape(), 2, rank)), {y.extent(1)});
    return move_axis(add_primitive(MatMul{{.activation = conv->activation}},
                                   {move_axis(x, 1, -1), weights, node.input(kBias), residual},
                                   {y.element(), shape}),
                     -1, 1);
  }
  return {};
}

}  // namespace

int64_t scale_weights(Graph& graph, const Sensitivity& sensitivity) {
  return rewrite(graph, [&](Node& node) { return scale(node, sensitivity); });
}

}  // namespace nnplay::converter
