// Joins a pointwise convolution and the depthwise one that reads it into a chain.
//
//   t = conv(x, 1x1)  y = conv(t, depthwise)   =>   y = chain(x)
//
// It works on steps, since it depends on the algorithms and the views that lowering chose. The two
// follow each other, nothing else touches t, the images have one plane, and the first step has no
// residual.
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

const schema::ConvT* native_conv(const Step& step, schema::ConvAlgorithm algorithm) {
  const schema::ConvT* conv = step.operation.AsConv();
  const bool fits = conv != nullptr && conv->algorithm == algorithm &&
                    conv->layout == schema::WeightLayout::Panels16 &&
                    step.backend == schema::Backend::Native;
  return fits ? conv : nullptr;
}

/// Whether the step maps each position along the axis to itself.
bool passes_along(const Step& step, ImageAxis axis) {
  const schema::WindowAxis& window = step.operation.AsConv()->window[axis - kPlanes];
  return window.taps() == 1 && window.stride() == 1 &&
         step.arguments[operands::window::kPadBefore + (axis - kPlanes)] == 0 &&
         step.reads[operands::kX].shape[axis] == step.writes[operands::kY].shape[axis];
}

bool can_begin_chain(const Step& step) {
  const schema::ConvT* conv = native_conv(step, schema::ConvAlgorithm::Direct);
  return conv != nullptr && conv->groups == 1 && !step.reads[operands::layer::kResidual] &&
         passes_along(step, kPlanes) && passes_along(step, kRows) && passes_along(step, kColumns);
}

bool should_end_chain(const Step& step) {
  const schema::ConvT* conv = native_conv(step, schema::ConvAlgorithm::Depthwise);
  if (conv == nullptr || !passes_along(step, kPlanes)) return false;
  const Shape& shape = step.reads[operands::kX].shape;
  const schema::WindowAxis& rows = conv->window[kRows - kPlanes];
  const auto height = static_cast<double>(shape[kRows].typical());
  const auto width = static_cast<double>(shape[kColumns].typical());
  const double span = (rows.taps() - 1.0) * rows.dilation() + 1;
  // An image of one row has no ring to roll, and its threads share out the columns instead.
  // A chain computes whole vectors of channels, which for very few is slower than a thin product.
  return conv->groups >= NNP_HALF_PANEL_WIDTH && shape[kPlanes] == 1 && shape[kRows] != 1 &&
         height * width >= kFewestPixels && std::min(span, height) * width <= kMostRingPixels;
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
    link.conv = std::make_unique<schema::ConvT>(std::move(*layer.operation.AsConv()));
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
    for (Step& step : segment.steps) {
      if (!steps.empty() && can_begin_chain(steps.back()) && should_end_chain(step) &&
          steps.back().writes[operands::kY] == step.reads[operands::kX] &&
          views[step.reads[operands::kX].buffer] == 2) {
        std::vector<Step> layers;
        layers.push_back(std::move(steps.back()));
        layers.push_back(std::move(step));
        steps.back() = chain_of(std::move(layers));
      } else {
        steps.push_back(std::move(step));
      }
    }
    segment.steps = std::move(steps);
  }
}

}  // namespace nnplay::converter
