// Joins layers that follow each other into a chain, which never stores the images between them.
//
//   t = conv(x, 1x1)  u = conv(t, depthwise)  y = conv(u, 1x1)   =>   y = chain(x)
//
// It works on steps, since it depends on the algorithms and the views that lowering chose. Nothing
// else touches t or u, the images have one plane, and only the last step has a residual. A
// pointwise layer and the depthwise one after it gain at any size. Other layers, pooling among
// them, are joined where the image between them would not stay in L2.
#include "converter/backend/lower/fuse_chains.h"

#include <algorithm>

#include "schema/operands.h"
#include "schema/panels.h"

namespace nnplay::converter {
namespace {

enum ImageAxis { kBatch, kPlanes, kRows, kColumns, kChannels };

/// A chain passes over its weights once for every few rows, and starts a product for each. With
/// fewer pixels than this in the whole image, that costs more than the cache saves.
constexpr int64_t kFewestPixels = 36;
/// The rows under one window must fit in L2: 256 KiB, at 16 channels.
constexpr int64_t kMostRingPixels = 4096;

constexpr double kMostRingFloats = 128 * 1024;
/// The floats of an image that does not stay in L2 beside the others.
constexpr double kLargeImage = 96 * 1024;
/// Of one that takes much of L3, and of one that does not stay there either.
constexpr double kHugeImage = 1024 * 1024;
constexpr double kUncachedImage = 3 * kHugeImage;
/// A layer with more has so much arithmetic that memory keeps up.
constexpr double kMostShallowChannels = 32;
/// The part of an image's rows that a second band computes again.
constexpr double kMostSharedRows = 0.08;
constexpr size_t kMostLinks = 8;

/// How many operands and outputs lie in each buffer.
std::vector<int> count_views(const Program& program) {
  std::vector<int> counts(program.buffers.size());
  const auto add = [&](const std::vector<View>& views) {
    for (const View& view : views) {
      if (view) ++counts[view.buffer];
    }
  };
  for (const Segment& segment : program.segments) {
    for (const Step& step : segment.steps) {
      add(step.reads);
      add(step.writes);
    }
  }
  add(program.outputs);
  return counts;
}

/// The window of a step that can be a link, or null.
const std::vector<schema::WindowAxis>* window_of(const Step& step) {
  if (step.backend != schema::Backend::Native) return nullptr;
  if (const schema::PoolT* pool = step.operation.AsPool()) {
    // A chain flushes denormals, which an average could make.
    const bool fits =
        pool->op == schema::PoolOp::Max && step.reads[operands::kX].type == ElementType::F32;
    return fits ? &pool->window : nullptr;
  }
  const schema::ConvT* conv = step.operation.AsConv();
  const bool fits = conv != nullptr && conv->layout == schema::WeightLayout::Panels16 &&
                    (conv->groups == 1 || conv->algorithm != schema::ConvAlgorithm::Direct);
  return fits ? &conv->window : nullptr;
}

/// Whether the step maps each position along the axis to itself.
bool passes_along(const Step& step, ImageAxis axis) {
  const schema::WindowAxis& window = (*window_of(step))[axis - kPlanes];
  return window.taps() == 1 && window.stride() == 1 &&
         step.arguments[operands::window::kPadBefore + (axis - kPlanes)] == 0 &&
         step.reads[operands::kX].shape[axis] == step.writes[operands::kY].shape[axis];
}

bool is_pointwise(const Step& step) {
  return step.operation.AsConv() != nullptr && step.operation.AsConv()->groups == 1 &&
         passes_along(step, kRows) && passes_along(step, kColumns);
}

bool is_depthwise(const Step& step) {
  const schema::ConvT* conv = step.operation.AsConv();
  return conv != nullptr && conv->algorithm == schema::ConvAlgorithm::Depthwise;
}

/// The rows of x that two neighbouring rows of y both read.
double shared_rows(const Step& step) {
  const schema::WindowAxis& rows = (*window_of(step))[kRows - kPlanes];
  return std::max((rows.taps() - 1.0) * rows.dilation() + 1 - rows.stride(), 0.0);
}

bool can_be_link(const Step& step) {
  return passes_along(step, kPlanes) && step.reads[operands::kX].shape[kPlanes] == 1;
}

/// Whether padding can make y longer than x along an axis, by more than `slack`.
bool may_grow(const Step& step, int slack) {
  const Shape& x = step.reads[operands::kX].shape;
  const Shape& y = step.writes[operands::kY].shape;
  return std::ranges::any_of(std::array{kRows, kColumns}, [&](ImageAxis axis) {
    const schema::WindowAxis& window = (*window_of(step))[axis - kPlanes];
    const Dim padded_to_fit = ceil_div(x[axis], window.stride());
    return y[axis] != padded_to_fit && !at_most(y[axis], x[axis] + slack);
  });
}

/// Whether the player can run `next`, which alone reads the result of the last of `layers`, in
/// their chain.
bool can_join(const std::vector<Step>& layers, const Step& next) {
  const Step& last = layers.back();
  // The player limits how far the images inside grow: one layer may add a row and a column.
  const bool has_grown = std::any_of(layers.begin(), layers.end() - 1,
                                     [](const Step& layer) { return may_grow(layer, 0); });
  return layers.size() < kMostLinks && can_be_link(last) && can_be_link(next) &&
         !(next.operation.AsPool() && (last.keeps_denormals || last.operation.AsPool())) &&
         !may_grow(last, has_grown ? 0 : 1) &&
         !(last.operation.AsConv() != nullptr && last.reads[operands::layer::kResidual]);
}

bool gains_by_joining(const std::vector<Step>& layers, const Step& next) {
  const Step& last = layers.back();
  const Shape& shape = next.reads[operands::kX].shape;
  const auto height = static_cast<double>(shape[kRows].typical());
  const auto width = static_cast<double>(shape[kColumns].typical());
  const auto channels = static_cast<double>(shape[kChannels].typical());
  const double span = shared_rows(next) + (*window_of(next))[kRows - kPlanes].stride();
  // An image of one row has no ring to roll, and its threads share out the columns instead.
  // A chain computes whole vectors of channels, which for very few is slower than a thin product.
  if (shape[kRows] == 1 || channels < int{NNP_HALF_PANEL_WIDTH} || height * width < kFewestPixels ||
      std::min(span, height) * width > kMostRingPixels) {
    return false;
  }
  if (layers.size() == 1 && is_pointwise(last) && is_depthwise(next)) return true;

  // Each band of y computes again the rows that it shares with the next, in all earlier layers.
  double shared = shared_rows(next) / height;
  for (size_t i = 1; i < layers.size(); ++i) {
    shared += shared_rows(layers[i]) /
              static_cast<double>(layers[i].reads[operands::kX].shape[kRows].typical());
  }
  // A pointwise layer that keeps or adds channels is better at the head of a chain of its own.
  const bool projects =
      is_pointwise(next) && next.writes[operands::kY].shape[kChannels].typical() < channels;
  const bool is_light = projects || is_depthwise(next) || next.operation.AsPool() != nullptr;
  // Bands cut short the blocks of a layer with a dense window, which only memory's speed makes up
  // for.
  const bool cuts_tiles = last.operation.AsConv() && last.operation.AsConv()->allows_winograd;
  const bool cuts_blocks = !is_light || cuts_tiles;
  if (cuts_blocks && (channels > kMostShallowChannels || last.operation.AsPool())) return false;
  return !(is_pointwise(next) && !projects) &&
         height * width * channels >= (cuts_tiles    ? kUncachedImage
                                       : cuts_blocks ? kHugeImage
                                                     : kLargeImage) &&
         shared <= kMostSharedRows && span * width * channels <= kMostRingFloats;
}

/// The chain keeps denormals as its last layer does: the others feed products.
Step chain_of(std::vector<Step> layers) {
  schema::ChainT chain;
  Step joined{.reads = {layers.front().reads[operands::kX]},
              .writes = layers.back().writes,
              .keeps_denormals = layers.back().keeps_denormals};
  const auto append = [](auto& list, const auto& more, int skipped = 0) {
    list.insert(list.end(), more.begin() + skipped, more.end());
  };
  for (Step& layer : layers) {
    schema::LinkT& link = *chain.links.emplace_back(std::make_unique<schema::LinkT>());
    if (schema::ConvT* conv = layer.operation.AsConv()) {
      link.conv = std::make_unique<schema::ConvT>(std::move(*conv));
    } else {
      link.pool = std::make_unique<schema::PoolT>(std::move(*layer.operation.AsPool()));
    }
    link.reads = layer.reads.size() - 1;
    link.arguments = layer.arguments.size();
    append(joined.reads, layer.reads, 1);
    append(joined.arguments, layer.arguments);
    if (&layer != &layers.back()) append(joined.arguments, layer.writes[operands::kY].shape, kRows);
    append(joined.origins, layer.origins);
  }
  joined.operation.Set(std::move(chain));
  return joined;
}

}  // namespace

void fuse_chains(Program& program) {
  const std::vector<int> views = count_views(program);
  for (Segment& segment : program.segments) {
    std::vector<Step> steps;
    std::vector<Step> layers;
    const auto flush = [&] {
      if (!layers.empty())
        steps.push_back(layers.size() > 1 ? chain_of(std::move(layers)) : std::move(layers[0]));
      layers.clear();
    };
    for (Step& step : segment.steps) {
      const bool follows = !layers.empty() && window_of(layers.back()) && window_of(step) &&
                           layers.back().writes[operands::kY] == step.reads[operands::kX] &&
                           views[step.reads[operands::kX].buffer] == 2;
      if (!follows || !can_join(layers, step) || !gains_by_joining(layers, step)) flush();
      layers.push_back(std::move(step));
    }
    flush();
    segment.steps = std::move(steps);
  }
}

}  // namespace nnplay::converter
