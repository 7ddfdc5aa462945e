// How matrix products, convolutions and pooling are lowered.
#include "converter/backend/lower/pairing.h"
#include "converter/backend/lower/trained_weights.h"
#include "converter/backend/lower/winograd.h"
#include "converter/backend/rules/layer_views.h"

namespace nnplay::converter {
namespace {

/// Up to RGBA, which the copy kernel interleaves in registers.
constexpr int kMostPlanes = 4;

/// Winograd's filters are float32, and up to 32 times the bytes of narrow ones. Those give way only
/// where each serves so many pixels that the layer has few of a network's weights, and gains most.
constexpr int64_t kPixelsWorthWidening = 400;

/// Even with 1 output padded to 8, a tap's position then fits in 32 bits.
constexpr int64_t kMostWinogradWeights = UINT32_MAX / 8;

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
                                       bool depthwise) {
  const View matrices = filter_matrices(lowering, weights, groups);
  const auto [packed, format] = depthwise ? Lowering::PackedWeights{lowering.packed(matrices, 1)}
                                          : lowering.packed_weights(matrices, 1);
  return {*reshaped(packed, {element_count(packed.shape)}), format};
}

/// The tile for a convolution that Winograd's algorithm can do, and does faster.
std::optional<WinogradTile> faster_tile(const Node& node, const Conv& op) {
  const Shape& weights = node.input(kWeights).shape();
  if (op.groups != 1 || node.backend != schema::Backend::Native || !is_static(weights) ||
      element_count(weights) == 0 || element_count(weights).value() > kMostWinogradWeights) {
    return {};
  }
  const Window window = with_all_axes(op.window);
  if (window[0].taps > winograd::kMostPlanes ||
      std::ranges::any_of(window, [](const WindowAxis& axis) { return axis.dilation != 1; })) {
    return {};
  }
  const Value y = node.output();
  const auto typical = [&](int axis) { return std::max<int64_t>(y.extent(axis).typical(), 1); };
  const auto sizes_along = [&](int axis) {
    const int in_y = y.rank() - kImageAxes + axis;
    return ConvSizes::Axis{window[axis].taps, window[axis].stride, in_y >= 2 ? typical(in_y) : 1};
  };
  return choose_winograd_tile({.batch = typical(0),
                               .d = sizes_along(0),
                               .h = sizes_along(1),
                               .w = sizes_along(2),
                               .channels = weights[1].value(),
                               .outputs = weights[0].value()});
}

/// What a Winograd step reads beside its image, bias and residual.
struct WinogradWeights {
  WinogradTile tile;
  View filters;
  FaintTaps faint;
  View channel_credits;
};

/// Nothing, where the direct algorithm is the one to use.
std::optional<WinogradWeights> winograd_weights(Lowering& lowering, const Node& node,
                                                const Conv& op) {
  const View weights = lowering.view(node.input(kWeights));
  const bool allowed = lowering.target().may_grow_weights &&
                       (!lowering.is_narrow(weights) || prefers_winograd_to_narrow(node));
  const std::optional<WinogradTile> tile = allowed ? faster_tile(node, op) : std::nullopt;
  const Tensor* tensor = tile ? lowering.constant_under(weights) : nullptr;
  const auto trained = tensor != nullptr ? as_trained(*tensor, weights) : std::nullopt;
  if (!tile || !trained) return {};

  WinogradWeights result{*tile, winograd_filters(lowering, weights, *tile),
                         faint_taps(lowering, weights)};
  const std::vector<float>& credits = trained->channel_credits;
  if (std::ranges::min(credits) < 1) {
    result.channel_credits =
        lowering.add_constant({ElementType::F32, {std::ssize(credits)}, credits.data()});
  }
  return result;
}

View with_batch(const View& view, const Shape& batch, int own_axes) {
  return broadcast_to(view,
                      joined(batch, part_of(view.shape, view.rank() - own_axes, view.rank())));
}

}  // namespace

bool prefers_winograd_to_narrow(const Node& node) {
  const auto* conv = node.as<Conv>();
  if (conv == nullptr) return false;
  const Value y = node.output();
  return element_count(part_of(y.shape(), 2, y.rank())).typical() >= kPixelsWorthWidening &&
         faster_tile(node, *conv);
}

template <>
void lower_node(Lowering& lowering, const Node& node, const MatMul& op) {
  const Value y = node.output();
  const int last = y.rank() - 1;
  const Shape batch = part_of(y.shape(), 0, last - 1);
  View a = lowering.view(node.input(kX));
  View b = lowering.view(node.input(kWeights));
  schema::MatMulT product;
  if (y.element() != ElementType::F32) {
    product.layout = schema::WeightLayout::Plain;
    lowering.emit(std::move(product), {with_batch(a, batch, 2), with_batch(b, batch, 2)},
                  {lowering.allocate(y, row_major(y.rank()))});
    return;
  }

  a = with_batch(lowering.with_contiguous(a, a.rank() - 1), batch, 2);
  for (int axis = 0; axis < b.rank() - 2; ++axis) {
    if (b.strides[axis] == 0) b.shape[axis] = min(b.shape[axis], 1);
  }
  Pairing pairing;
  if (element_count(part_of(b.shape, 0, b.rank() - 2)) == 1) {
    const auto matrix = reshaped(b, part_of(b.shape, b.rank() - 2, b.rank()));
    if (matrix) pairing = pairing_for(lowering, node, transposed(*matrix, {1, 0}));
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
  product.weight_level = pairing.weight_level;
  std::vector<View> reads = {a, b, bias, residual};
  if (pairing.sums) reads.push_back(pairing.sums);
  lowering.emit(std::move(product), reads, {lowering.allocate(y, order)});
}

template <>
void lower_node(Lowering& lowering, const Node& node, const Conv& op) {
  const Value y = node.output();
  const Value weights = node.input(kWeights);
  const bool depthwise = op.groups > 1 && weights.extent(1) == 1 && y.extent(1) == op.groups;
  // A depthwise filter is stored as if it took one channel to all.
  const int64_t matrices = depthwise ? 1 : op.groups;
  schema::ConvT conv;
  conv.window = step_window(op.window);
  conv.groups = static_cast<int32_t>(op.groups);
  conv.algorithm = depthwise ? schema::ConvAlgorithm::Depthwise : schema::ConvAlgorithm::Direct;
  conv.layout = lowering.target().layout;
  conv.activation = activation_of(op.activation);
  Lowering::PackedWeights filters;
  Pairing pairing;
  const std::optional<WinogradWeights> fast = winograd_weights(lowering, node, op);
  if (fast) {
    conv.algorithm = schema::ConvAlgorithm::Winograd;
    conv.tile_height = static_cast<uint8_t>(fast->tile.h.outputs);
    conv.tile_width = static_cast<uint8_t>(fast->tile.w.outputs);
    conv.guarded = true;
    filters.view = fast->filters;
  } else {
    filters = packed_filters(lowering, lowering.view(weights), matrices, depthwise);
    conv.packing = filters.packing();
    if (op.groups == 1) pairing = pairing_for(lowering, node, lowering.view(weights));
    conv.weight_level = pairing.weight_level;
  }
  const View x = lowering.view(node.input(kX));
  const bool planar = conv.algorithm == schema::ConvAlgorithm::Direct &&
                      node.backend == schema::Backend::Native && reads_planes(x, op);
  std::vector<View> reads = {planar ? with_image_axes(x) : as_image(lowering, x), filters.view,
                             packed_bias(lowering, node, matrices),
                             as_image(lowering, residual_of(lowering, node))};
  if (fast)
    reads.insert(reads.end(), {fast->faint.positions, fast->faint.taps, fast->channel_credits});
  if (pairing.sums) reads.push_back(pairing.sums);
  lowering.emit(std::move(conv), reads, {allocate_image(lowering, y)}).arguments =
      padding(op.window, &WindowAxis::pad_before);
}

template <>
void lower_node(Lowering& lowering, const Node& node, const Pool& op) {
  emit_pool(lowering, node, op);
}

}  // namespace nnplay::converter
