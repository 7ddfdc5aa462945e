// The Conv step: checks its window, and picks the algorithm that the converter chose.
#include "src/steps/conv/conv.h"

#include <cstdlib>

#include "kernels/parts.h"
#include "src/steps/loops.h"

namespace nnplay::player {
namespace {

constexpr int kVolumeRank = 5;

/// Kernels work out the positions of a whole tile, even where it hangs over the end of y.
constexpr int64_t kOverhang = 64;

}  // namespace

[[gnu::cold]] ConvGeometry::ConvGeometry(const schema::Conv& operation) {
  require(operation.window()->size() == axes_.size(), "a window must have three axes");
  int64_t taps = 1;
  for (size_t i = 0; i < axes_.size(); ++i) {
    const schema::WindowAxis& axis = *operation.window()->Get(i);
    require(axis.taps() > 0 && axis.stride() > 0 && axis.dilation() > 0,
            "a window's taps, strides and dilations must be positive");
    axes_[i] = {.taps = axis.taps(), .stride = axis.stride(), .dilation = axis.dilation()};
    taps = checked_mul(taps, axis.taps());
  }
}

void ConvGeometry::bind(const Binder& binder, const Tensor& x, const Tensor& y) {
  bind_planar(binder, x, y);
  require(x.contiguous(kVolumeRank - 1), "the channels of this Conv must be contiguous");
}

void ConvGeometry::bind_planar(const Binder& binder, const Tensor& x, const Tensor& y) {
  require(x.type == ElementType::F32, "a Conv must read float32");
  bind_pixels(binder, x, y);
}

void ConvGeometry::bind_pixels(const Binder& binder, const Tensor& x, const Tensor& y) {
  require(x.rank == kVolumeRank && y.rank == kVolumeRank && x.extent[0] == y.extent[0],
          "a Conv must read and write images of one batch");
  batch_stride_ = x.stride[0];
  for (int i = 0; i < std::ssize(axes_); ++i) {
    ConvAxis& axis = axes_[i];
    axis.padding = binder.argument(operands::window::kPadBefore + i);
    axis.x_extent = x.extent[i + 1];
    axis.x_stride = x.stride[i + 1];
    axis.y_extent = y.extent[i + 1];

    int64_t reach = checked_mul(checked_add(axis.y_extent, kOverhang), axis.stride);
    reach = checked_add(reach, checked_add(axis.taps * axis.dilation, axis.x_extent));
    reach = checked_add(reach, std::max(axis.padding, checked_mul(axis.padding, -1)));
    checked_mul(reach, std::abs(axis.x_stride) * int64_t{sizeof(float)});
  }
}

bool ConvGeometry::pointwise() const {
  return std::ranges::all_of(axes_, [](const ConvAxis& axis) {
    return axis.taps == 1 && axis.stride == 1 && axis.padding == 0 &&
           axis.x_extent == axis.y_extent;
  });
}

LiveTaps ConvGeometry::live_taps(int64_t channels) const {
  // Each tap then makes a pass over y, which takes long runs and many taps left out to pay for.
  constexpr int64_t kLeastChannels = 32;
  constexpr double kMostLive = 0.62;
  if (channels < kLeastChannels) return {};
  LiveTaps live;
  for (const ConvAxis& axis : axes_) {
    const auto outputs_before = [&](int64_t input, int64_t tap) {
      const int64_t distance = std::max<int64_t>(input - axis.input(0, tap), 0);
      return std::min(divide_up(distance, axis.stride), axis.y_extent);
    };
    double terms = 0;
    double taps = 0;
    for (int64_t tap = 0; tap < axis.taps; ++tap) {
      const int64_t outputs = outputs_before(axis.x_extent, tap) - outputs_before(0, tap);
      terms += static_cast<double>(outputs);
      taps += outputs > 0 ? 1 : 0;
    }
    live.of_terms *= terms / static_cast<double>(axis.taps) / static_cast<double>(axis.y_extent);
    live.of_weights *= taps / static_cast<double>(axis.taps);
  }
  return live.of_terms <= kMostLive ? live : LiveTaps{};
}

BandTraits ConvGeometry::band_traits() const {
  require(d().taps == 1, "a chain's windows must have one plane");
  return {h().stride, (h().taps - 1) * h().dilation + 1, h().padding};
}

[[gnu::cold]] std::string ConvGeometry::describe() const {
  const auto& [d, h, w] = axes_;
  std::string text = std::to_string(h.taps) + "x" + std::to_string(w.taps);
  if (d.taps > 1) text = std::to_string(d.taps) + "x" + text;
  if (w.stride > 1) text += "/" + std::to_string(w.stride);
  if (w.dilation > 1) text += " dilated " + std::to_string(w.dilation);
  return text;
}

[[gnu::cold]] std::unique_ptr<BandLayer> make_conv(const schema::Conv& operation) {
  require(operation.layout() == schema::WeightLayout::Panels16, "a Conv's weights must be packed");
  require(operation.groups() > 0, "a Conv must have a group");
  switch (operation.algorithm()) {
    case schema::ConvAlgorithm::Direct:
      if (NNP_HAS_PART(WINOGRAD) && operation.allows_winograd()) return make_chosen_conv(operation);
      return make_direct_conv(operation);
    case schema::ConvAlgorithm::Winograd:
      if (NNP_HAS_PART(WINOGRAD)) return make_winograd_conv(operation);
      break;
    case schema::ConvAlgorithm::Depthwise: return make_depthwise_conv(operation, NNP_SOURCES_OWN);
    case schema::ConvAlgorithm::SmallGroups:
      return make_depthwise_conv(operation, NNP_SOURCES_GROUP);
  }
  reject_model("a Conv's algorithm must be a known one");
}

namespace {

std::unique_ptr<Step> make_step(const schema::Conv& operation) { return make_conv(operation); }

}  // namespace

void check_conv_enums(const schema::Conv& operation, const Vocabulary& vocabulary) {
  vocabulary.check(operation.algorithm(), "convolution algorithm");
  vocabulary.check(operation.layout());
  vocabulary.check(operation.activation());
  vocabulary.check(operation.packing());
}

template <>
Contract<schema::Conv> contract() {
  return {make_step, check_conv_enums, bounded_by_memory};
}

}  // namespace nnplay::player
