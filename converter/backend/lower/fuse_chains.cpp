// Joins a pointwise convolution to the depthwise one that reads it.
//
//   t = conv(x, 1x1)  y = conv(t, depthwise)   =>   y = conv_block(x)
//
// It works on steps, since it depends on the algorithms and the views that lowering chose. The two
// follow each other, nothing else touches t, the images have one plane, and the first step has no
// residual.
#include "converter/backend/lower/fuse_chains.h"

#include <algorithm>

#include "schema/panels.h"

namespace nnplay::converter {
namespace {

enum ImageAxis { kBatch, kPlanes, kRows, kColumns, kChannels };

/// A block passes over its weights once for every few rows, and starts a product for each. With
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
  return window.taps() == 1 && window.stride() == 1 && step.arguments[axis - kPlanes] == 0 &&
         step.reads[kX].shape[axis] == step.writes[0].shape[axis];
}

bool can_begin_block(const Step& step) {
  const schema::ConvT* conv = native_conv(step, schema::ConvAlgorithm::Direct);
  return conv != nullptr && conv->groups == 1 && !step.reads[kResidual] &&
         passes_along(step, kPlanes) && passes_along(step, kRows) && passes_along(step, kColumns);
}

bool should_end_block(const Step& step) {
  const schema::ConvT* conv = native_conv(step, schema::ConvAlgorithm::Depthwise);
  if (conv == nullptr || !passes_along(step, kPlanes)) return false;
  const Shape& shape = step.reads[kX].shape;
  const schema::WindowAxis& rows = conv->window[kRows - kPlanes];
  const auto height = static_cast<double>(shape[kRows].typical());
  const auto width = static_cast<double>(shape[kColumns].typical());
  const double span = (rows.taps() - 1.0) * rows.dilation() + 1;
  // An image of one row has no ring to roll, and its threads share out the columns instead.
  // A block computes whole vectors of channels, which for very few is slower than a thin product.
  return conv->groups >= NNP_HALF_PANEL_WIDTH && shape[kPlanes] == 1 && shape[kRows] != 1 &&
         height * width >= kFewestPixels && std::min(span, height) * width <= kMostRingPixels;
}

Step joined_steps(Step pointwise, Step depthwise) {
  schema::ConvBlockT block;
  block.activation = std::move(pointwise.operation.AsConv()->activation);
  block.depthwise = std::make_unique<schema::ConvT>(std::move(*depthwise.operation.AsConv()));
  depthwise.operation.Set(std::move(block));
  depthwise.reads[kX] = pointwise.reads[kX];
  depthwise.reads.push_back(pointwise.reads[kWeights]);
  depthwise.reads.push_back(pointwise.reads[kBias]);
  // What follows the paddings is the format of the weights.
  depthwise.arguments.insert(depthwise.arguments.end(),
                             pointwise.arguments.begin() + (kChannels - kPlanes),
                             pointwise.arguments.end());
  depthwise.origins.insert(depthwise.origins.begin(), pointwise.origins.begin(),
                           pointwise.origins.end());
  return depthwise;
}

}  // namespace

void fuse_chains(Program& program) {
  const std::vector<int> views = count_views(program);
  for (Segment& segment : program.segments) {
    std::vector<Step> steps;
    for (Step& step : segment.steps) {
      if (!steps.empty() && can_begin_block(steps.back()) && should_end_block(step) &&
          steps.back().writes[0] == step.reads[kX] && views[step.reads[kX].buffer] == 2) {
        steps.back() = joined_steps(std::move(steps.back()), std::move(step));
      } else {
        steps.push_back(std::move(step));
      }
    }
    segment.steps = std::move(steps);
  }
}

}  // namespace nnplay::converter
