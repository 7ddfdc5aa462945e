// How matrix products, convolutions and pooling are lowered.
#include "converter/backend/lower/pairing.h"
#include "converter/backend/lower/trained_weights.h"
#include "converter/backend/lower/winograd.h"
#include "converter/backend/rules/layer_views.h"

namespace nnplay::converter {
namespace {

/// Up to RGBA, which the copy kernel interleaves in registers.
constexpr int kMostPlanes = 4;

/// Whether the direct algorithm interleaves the planes of x itself, as it reads them.
bool reads_planes(const View& x, const Conv& op) {
  return op.groups == 1 && op.window.size() == 2 && op.window[0].taps > 1 &&
         op.window[1].dilation == 1 && at_most(x.shape[1], kMostPlanes) && x.contiguous(3);
}

/// The bias as one packed row for each of `groups`.
View packed_bias(Lowering& lowering, const Node& node, int64_t groups) {
  const View bias = lowering.view(node.input(kBias));
  if (!bias) return {};
  const View rows = lowering.with_shape(bias, {groups, 1, floor_div(bias.shape[0], groups)});
  const View packed = lowering.packed(rows, 1);
  return *reshaped(packed, {element_count(packed.shape)});
}

/// [outputs, channels, taps...] as a packed matrix [taps... x channels, outputs] for each group.
Lowering::PackedWeights packed_filters(Lowering& lowering, const View& weights, int64_t groups,
                                       bool in_float32) {
  const View matrices = filter_matrices(lowering, weights, groups);
  const auto [packed, format] = in_float32 ? Lowering::PackedWeights{lowering.packed(matrices, 1)}
                                           : lowering.packed_weights(matrices, 1);
  return {*reshaped(packed, {element_count(packed.shape)}), format};
}

/// Whether the layer has groups that fit in a vector several at a time, and constant float32
/// weights.
bool has_small_groups(const Lowering& lowering, const Node& node, const Conv& op) {
  const View weights = lowering.view(node.input(kWeights));
  if (op.groups == 1 || !lowering.target().may_fuse_layers ||
      node.backend != schema::Backend::Native || lowering.is_narrow(weights) ||
      lowering.constant_under(weights) == nullptr) {
    return false;
  }
  const int64_t size = weights.shape[1].value();
  // A whole panel for each group is as fast as a product, but for the commonest window.
  const int64_t most = op.window.back().taps == 3 ? NNP_PANEL_WIDTH : NNP_HALF_PANEL_WIDTH;
  return size > 1 && most % size == 0 && weights.shape[0] == size * op.groups;
}

/// Weights [outputs, g, taps...] in which channel j of output c is the one for input c ^ j.
View in_swapped_order(Lowering& lowering, const View& weights) {
  const Tensor& tensor = *lowering.constant_under(weights);
  const std::vector<int64_t> outputs = element_offsets(weights, 0, 1);
  const std::vector<int64_t> channels = element_offsets(weights, 1, 2);
  const std::vector<int64_t> taps = element_offsets(weights, 2, weights.rank());
  std::vector<float> swapped;
  for (size_t c = 0; c < outputs.size(); ++c) {
    for (size_t j = 0; j < channels.size(); ++j) {
      const int64_t first =
          weights.offset.value() + outputs[c] + channels[(c ^ j) % channels.size()];
      for (const int64_t tap : taps) swapped.push_back(tensor.at<float>(first + tap));
    }
  }
  return lowering.add_constant({ElementType::F32, values_of(weights.shape), swapped.data()});
}

/// What a layer's step says and reads so that a player may use a fast algorithm.
struct FastAlgorithms {
  Pairing pairing;
  bool allows_winograd = false;
  View channel_credits;
  Lowering::Transformed transformed;

  /// The step's reads, from its x, weights, bias and residual.
  std::vector<View> after(std::vector<View> reads) const {
    const size_t least = reads.size();
    reads.insert(reads.end(), {pairing.sums, pairing.column_scales, pairing.live_terms,
                               channel_credits, transformed.filters});
    while (reads.size() > least && !reads.back()) reads.pop_back();
    return reads;
  }
};

/// For a layer of one group, with weights [outputs, channels, taps...].
FastAlgorithms fast_algorithms(Lowering& lowering, const Node& node, const View& weights,
                               bool wants_winograd) {
  if (!lowering.target().may_grow_weights || node.backend != schema::Backend::Native ||
      !is_static(weights.shape) || element_count(weights.shape) == 0 ||
      lowering.has_words(weights)) {
    return {};
  }
  const bool narrow = lowering.is_narrow(weights);
  const bool winograd = wants_winograd && (!narrow || prefers_winograd_to_narrow(node));
  const bool pairs = (!narrow || winograd) && is_worth_pairing(node, weights.shape);
  const Tensor* tensor = winograd || pairs ? lowering.constant_under(weights) : nullptr;
  const auto trained = tensor != nullptr ? as_trained(*tensor, weights) : std::nullopt;
  if (!trained) return {};

  FastAlgorithms fast{.allows_winograd = winograd};
  if (pairs) fast.pairing = pairing_for(lowering, weights, *trained);
  if (winograd) fast.transformed = lowering.transformed_weights(node);
  const std::vector<float>& credits = trained->channel_credits;
  if (winograd && std::ranges::min(credits) < 1) {
    fast.channel_credits =
        lowering.add_constant({ElementType::F32, {std::ssize(credits)}, credits.data()});
  }
  return fast;
}

View with_batch(const View& view, const Shape& batch, int own_axes) {
  return broadcast_to(view,
                      joined(batch, part_of(view.shape, view.rank() - own_axes, view.rank())));
}

/// Up to so many rows of a, a product reads b's columns as fast as they arrive.
constexpr int64_t kFewRowsForColumns = 4;

/// Whether b is computed, and its matrices are each used for so little that a pass to pack them
/// would show.
bool is_not_worth_packing(const Lowering& lowering, const View& a, const View& b) {
  constexpr int64_t kFewRows = 24;
  constexpr int64_t kSmallMatrix = 8192;
  if (!lowering.target().may_fuse_layers ||
      lowering.program().buffers[b.buffer].memory == Memory::Weights) {
    return false;
  }
  const Dim matrices = element_count(part_of(without_broadcast(b).shape, 0, b.rank() - 2));
  const Dim all_rows = element_count(part_of(a.shape, 0, a.rank() - 1));
  const Dim& rows = matrices == 1 ? all_rows : a.shape.end()[-2];
  const Dim& k = b.shape.end()[-2];
  const Dim& n = b.shape.back();
  if (n != 1 && b.contiguous(b.rank() - 1)) {
    return n.typical() >= NNP_HALF_PANEL_WIDTH &&
           (rows.typical() <= kFewRows ||
            (at_most(k * n, kSmallMatrix) && at_most(rows, kSmallMatrix / 64)) || k == 1);
  }
  return b.contiguous(b.rank() - 2) && k.typical() >= NNP_HALF_PANEL_WIDTH &&
         (at_most(rows, kFewRowsForColumns) || n == 1);
}

/// Such a step has no epilogue, so a map does that in place.
void lower_plain_product(Lowering& lowering, const Node& node, View a, View b) {
  const Value y = node.output();
  const Shape batch = part_of(y.shape(), 0, y.rank() - 2);
  if (!at_most(a.shape.end()[-2], kFewRowsForColumns) || !b.contiguous(b.rank() - 2)) {
    b = lowering.with_contiguous(b, b.rank() - 1);
  }
  a = lowering.with_contiguous(a, a.rank() - 1);
  const View result = lowering.allocate(y, row_major(y.rank()));
  if (a.shape.back() == 1) {
    schema::MapT outer{.slots = 3};
    outer.code.emplace_back(MapOp::Mul, y.element(), y.element(), 2, 0, 1, 0, 0.0F, 0.0F);
    lowering.emit(std::move(outer), {broadcast_to(a, y.shape()), broadcast_to(b, y.shape())},
                  {result});
  } else {
    schema::MatMulT step;
    step.layout = schema::WeightLayout::Plain;
    lowering.emit(std::move(step), {with_batch(a, batch, 2), with_batch(b, batch, 2)}, {result});
  }

  std::vector<View> reads = {result};
  for (const Value term : {node.input(kBias), node.input(kResidual)}) {
    if (term) reads.push_back(broadcast_to(lowering.view(term), y.shape()));
  }
  const auto sum = static_cast<uint8_t>(reads.size());
  schema::MapT map{.slots = static_cast<uint8_t>(sum + 1)};
  const auto add = [&](const Elementwise& function, uint8_t other) {
    map.code.emplace_back(function.op, y.element(), y.element(), sum, map.code.empty() ? 0 : sum,
                          other, 0, function.alpha, function.beta);
  };
  for (uint8_t term = 1; term < sum; ++term) add({MapOp::Add}, term);
  const Elementwise& activation = node.as<MatMul>()->activation;
  if (activation.op != MapOp::Identity) add(activation, 0);
  if (!map.code.empty()) lowering.emit(std::move(map), reads, {result});
}

}  // namespace

template <>
void lower_node(Lowering& lowering, const Node& node, const MatMul& op) {
  const Value y = node.output();
  const int last = y.rank() - 1;
  const Shape batch = part_of(y.shape(), 0, last - 1);
  View a = lowering.view(node.input(kX));
  View b = lowering.view(node.input(kWeights));
  if (y.element() != ElementType::F32 || is_not_worth_packing(lowering, a, b)) {
    return lower_plain_product(lowering, node, a, b);
  }

  schema::MatMulT product;
  a = with_batch(lowering.with_contiguous(a, a.rank() - 1), batch, 2);
  for (int axis = 0; axis < b.rank() - 2; ++axis) {
    if (b.strides[axis] == 0) b.shape[axis] = min(b.shape[axis], 1);
  }
  FastAlgorithms fast;
  if (element_count(part_of(b.shape, 0, b.rank() - 2)) == 1) {
    const auto matrix = reshaped(b, part_of(b.shape, b.rank() - 2, b.rank()));
    if (matrix) fast = fast_algorithms(lowering, node, transposed(*matrix, {1, 0}), false);
  }
  const Lowering::PackedWeights packed = lowering.packed_weights(b, b.rank() - 2);
  b = with_batch(packed.view, batch, 1);
  product.packing = packed.packing();
  const View bias = packed_bias(lowering, node, 1);
  const View residual = lowering.with_contiguous(residual_of(lowering, node), last);
  const std::optional<Order> wish = wanted_order(y);
  const Order order = wish && wish->back() == last ? *wish : with_innermost(order_of(a), last);
  product.layout = lowering.target().layout;
  product.activation = activation_of(op.activation);
  product.weight_level = fast.pairing.weight_level;
  lowering.emit(std::move(product), fast.after({a, b, bias, residual}),
                {lowering.allocate(y, order)});
}

template <>
void lower_node(Lowering& lowering, const Node& node, const Conv& op) {
  const Value y = node.output();
  const Value weights = node.input(kWeights);
  const bool depthwise = op.groups > 1 && weights.extent(1) == 1 && y.extent(1) == op.groups;
  // A depthwise filter is stored as if it took one channel to all.
  const bool small_groups = has_small_groups(lowering, node, op);
  const int64_t matrices = depthwise || small_groups ? 1 : op.groups;
  schema::ConvT conv;
  conv.window = step_window(op.window);
  conv.groups = static_cast<int32_t>(op.groups);
  conv.algorithm = depthwise ? schema::ConvAlgorithm::Depthwise : schema::ConvAlgorithm::Direct;
  if (small_groups) conv.algorithm = schema::ConvAlgorithm::SmallGroups;
  conv.layout = lowering.target().layout;
  conv.activation = activation_of(op.activation);
  const View x = lowering.view(node.input(kX));
  // Winograd's algorithm needs the planes interleaved first, which it must be worth.
  const bool planar = !depthwise && node.backend == schema::Backend::Native && reads_planes(x, op);
  const bool wants_winograd =
      planar && !x.contiguous(1) ? gains_by_winograd(node) : fits_winograd(node);
  const FastAlgorithms fast =
      op.groups == 1 ? fast_algorithms(lowering, node, lowering.view(weights), wants_winograd)
                     : FastAlgorithms{};
  const Lowering::PackedWeights filters = packed_filters(
      lowering,
      small_groups ? in_swapped_order(lowering, lowering.view(weights)) : lowering.view(weights),
      matrices, depthwise || fast.allows_winograd);
  conv.packing = filters.packing();
  conv.weight_level = fast.pairing.weight_level;
  conv.allows_winograd = fast.allows_winograd;
  const auto& [h, w] = fast.transformed.tile;
  conv.tile_height = h.outputs;
  conv.tile_width = w.outputs;
  conv.piece_height = h.taps != conv.window[1].taps() ? h.taps : 0;
  conv.piece_width = w.taps != conv.window[2].taps() ? w.taps : 0;
  const std::vector<View> reads = fast.after(
      {planar && !fast.allows_winograd ? with_image_axes(x) : as_image(lowering, x), filters.view,
       packed_bias(lowering, node, matrices), as_image(lowering, residual_of(lowering, node))});
  lowering.emit(std::move(conv), reads, {allocate_image(lowering, y)}).arguments =
      padding(op.window, &WindowAxis::pad_before);
}

template <>
void lower_node(Lowering& lowering, const Node& node, const Pool& op) {
  emit_pool(lowering, node, op);
}

}  // namespace nnplay::converter
