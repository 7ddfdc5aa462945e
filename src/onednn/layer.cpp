#include "src/onednn/layer.h"

#include <algorithm>
#include <cstdlib>

#include "kernels/pool_parts.h"

namespace nnplay::player::onednn {
namespace {

/// oneDNN unrolls its code along a window, and computes positions in 32 bits.
constexpr int64_t kLargestWindow = 1 << 12;

bool is_modest(const Window& window) {
  return std::max({window.span(), window.stride, std::abs(window.padding)}) <= kLargestWindow;
}

void read_window(const flatbuffers::Vector<const schema::WindowAxis*>& window, const Binder& binder,
                 Layer& layer) {
  for (int i = 0; i < 3; ++i) {
    const schema::WindowAxis& axis = *window.Get(i);
    layer.window[i + 1] = {axis.taps(), axis.stride(), axis.taps() > 1 ? axis.dilation() : 1,
                           binder.argument(operands::window::kPadBefore + i)};
  }
}

void read_epilogue(const schema::Activation* activation, const Binder& binder, Layer& layer) {
  layer.bias = binder.optional_read(operands::layer::kBias).address;
  layer.residual = binder.optional_read(operands::layer::kResidual);
  if (activation == nullptr) return;
  layer.activation = {static_cast<nnp_function>(activation->op()), activation->alpha(),
                      activation->beta()};
}

std::optional<Layer> describe(const schema::Conv& conv, const Binder& binder) {
  Layer layer{.x = binder.read(operands::kX),
              .y = binder.write(operands::kY),
              .weights = binder.read(operands::layer::kWeights).address};
  if (conv.algorithm() > schema::ConvAlgorithm::Depthwise) return std::nullopt;
  if (layer.weights.block != Address::kWeightsBlock) return std::nullopt;
  if (binder.read(operands::layer::kWeights).type != ElementType::F32) return std::nullopt;
  const bool depthwise = conv.algorithm() == schema::ConvAlgorithm::Depthwise;
  layer.groups = depthwise ? layer.y.extent[kChannels] : conv.groups();
  layer.matrices = depthwise ? 1 : layer.groups;
  read_window(*conv.window(), binder, layer);
  read_epilogue(conv.activation(), binder, layer);
  return layer;
}

std::optional<Layer> describe(const schema::MatMul& product, const Binder& binder) {
  if (product.layout() != schema::WeightLayout::Panels16) return std::nullopt;
  const Tensor a = binder.read(operands::kX);
  const Tensor b = binder.read(operands::layer::kWeights);
  const Tensor y = binder.write(operands::kY);
  if (b.type != ElementType::F32) return std::nullopt;
  Layer layer{.weights = b.address};
  read_epilogue(product.activation(), binder, layer);

  const int last = y.rank - 1;
  bool constant = b.address.block == Address::kWeightsBlock;
  for (int axis = 0; axis < last; ++axis) {
    const int64_t b_stride = axis < last - 1 ? b.stride[axis] : 0;
    constant = constant && b_stride == 0;
    layer.repeats.push(y.extent[axis],
                       {a.stride[axis], y.stride[axis], layer.residual.stride[axis], b_stride});
  }
  layer.kind = constant ? NNP_ONEDNN_PRODUCT : NNP_ONEDNN_PLAIN_PRODUCT;

  // The rows are the innermost loop, with whatever merged into it, unless that moves through b.
  auto rows = layer.repeats.pop();
  if (rows.stride[Layer::kWeights] != 0) {
    layer.repeats.push(rows.extent, rows.stride);
    rows = {};
  }
  const auto as_image = [&](const Tensor& matrix, int operand) {
    return Tensor{.address = matrix.address,
                  .rank = kChannels + 1,
                  .extent = {1, 1, 1, rows.extent, matrix.extent[last]},
                  .stride = {0, 0, 0, rows.stride[operand], 1}};
  };
  layer.x = as_image(a, Layer::kX);
  layer.y = as_image(y, Layer::kY);
  layer.residual = as_image(layer.residual, Layer::kResidual);
  return layer;
}

std::optional<Layer> describe(const schema::Pool& pool, const Binder& binder) {
  Layer layer{.x = binder.read(operands::kX), .y = binder.write(operands::kY)};
  if (layer.x.type != ElementType::F32) return std::nullopt;
  layer.groups = layer.y.extent[kChannels];
  read_window(*pool.window(), binder, layer);
  switch (pool.op()) {
    case schema::PoolOp::Max: layer.kind = NNP_ONEDNN_MAX_POOL; break;
    case schema::PoolOp::Average: layer.kind = NNP_ONEDNN_AVERAGE_POOL; break;
    case schema::PoolOp::AverageWithPadding: layer.kind = NNP_ONEDNN_PADDED_AVERAGE_POOL; break;
    default: return std::nullopt;
  }
  for (int axis = 1; axis < kChannels; ++axis) {
    const Window& window = layer.window[axis];
    // A dilated window can miss x altogether, and oneDNN has no one answer for that.
    if (window.dilation > 1) return std::nullopt;
    // oneDNN would count the taps that hang over the padding too.
    const int64_t end = (layer.y.extent[axis] - 1) * window.stride - window.padding + window.taps;
    const int64_t after = binder.argument(operands::window::kPadAfter + (axis - 1));
    const bool overhangs = end > layer.x.extent[axis] + after;
    if (overhangs && layer.kind == NNP_ONEDNN_PADDED_AVERAGE_POOL) return std::nullopt;
  }
  if (!std::ranges::all_of(layer.window, is_modest)) return std::nullopt;
  // oneDNN adds a whole window up in one float.
  if (layer.kind != NNP_ONEDNN_MAX_POOL && layer.taps() > NNP_POOL_LONGEST_SUM) return std::nullopt;
  return layer;
}

}  // namespace

std::optional<Layer> layer_of(const schema::Step& step, const Binder& binder) {
  if (binder.read(operands::kX).elements() == 0 || binder.write(operands::kY).elements() == 0)
    return std::nullopt;
  std::optional<Layer> layer;
  if (const auto* conv = step.operation_as_Conv()) layer = describe(*conv, binder);
  if (const auto* product = step.operation_as_MatMul()) layer = describe(*product, binder);
  if (const auto* pool = step.operation_as_Pool()) layer = describe(*pool, binder);
  if (layer && !std::ranges::all_of(layer->window, is_modest)) return std::nullopt;
  return layer;
}

}  // namespace nnplay::player::onednn
