// Direct convolution: a product whose rows are the pixels of y, and which reads x where it lies.
//
// For each block of pixels, a table says where each run of the sum starts. A run is the channels
// under one tap, or under a whole line of the window if those follow each other in x. A run outside
// x points at zeros, and a line that is partly outside at a padded copy, so that the kernel knows
// nothing of borders. Images of few channels go through a PaddedBand instead.
#include <algorithm>

#include "src/steps/conv/conv.h"
#include "src/steps/conv/padded_band.h"
#include "src/steps/product/layer_output.h"
#include "src/steps/product/packed_product.h"

namespace nnplay::player {
namespace {

/// From here on a tap's own run is long enough to hide the cost of starting it.
constexpr int64_t kChannelsWorthARun = 64;

class DirectConv final : public Step, RowSource {
 public:
  explicit DirectConv(const schema::Conv& operation)
      : geometry_(operation), output_(operation.activation()), groups_(operation.groups()) {}

  void bind(Binder& binder) override {
    const Tensor x = binder.read(operands::kX);
    const Tensor weights = binder.read(operands::layer::kWeights);
    output_.bind(binder, groups_);
    geometry_.bind_planar(binder, x, output_.y());
    channels_ = x.extent[4];
    require(channels_ % groups_ == 0, "the groups must divide the channels");
    require(weights.rank == 1, "a Conv's weights must have one axis");
    const int64_t group_channels = channels_ / groups_;

    const ConvAxis& w = geometry_.w();
    const bool dense = groups_ == 1 && w.dilation == 1 && w.x_stride == channels_;
    const bool banded = groups_ == 1 && band_.bind(x);
    require(banded || x.contiguous(4) || output_.y().elements() == 0,
            "the channels of this Conv must be contiguous");
    run_taps_ = banded || (dense && channels_ < kChannelsWorthARun) ? w.taps : 1;
    const RowSource* source = this;
    if (geometry_.pointwise() || channels_ == 0) source = nullptr;
    if (banded) source = &band_;
    product_.bind(binder,
                  {.a = x,
                   .b = weights,
                   .format_argument = kConvArguments,
                   .runs = geometry_.taps() / run_taps_,
                   .run_length = run_taps_ * group_channels,
                   .groups = groups_,
                   .source = source},
                  output_);
  }

  void run(const Frame& frame) override { product_.run(frame, output_); }
  std::string describe() const override {
    return geometry_.describe() + " direct" + product_.weights().describe();
  }
  int64_t flops() const override { return product_.flops(); }

 private:
  /// The floats of x under a run, for all groups.
  int64_t run_floats() const { return run_taps_ * channels_; }

  /// A run of zeros, then room for a copy of every run if they can be partly outside.
  int64_t scratch_bytes(int64_t rows) const override {
    const int64_t copies = run_taps_ > 1 ? rows * geometry_.lines() : 0;
    return (1 + copies) * run_floats() * int64_t{sizeof(float)};
  }

  void prepare(std::byte* scratch) const override {
    std::fill_n(reinterpret_cast<float*>(scratch), run_floats(), 0.0F);
  }

  void point(const nnp_kernels& /*kernels*/, const float* x, int64_t first, int64_t rows,
             const float** table, std::byte* scratch) const override {
    const float* zeros = reinterpret_cast<float*>(scratch);
    float* copies = reinterpret_cast<float*>(scratch) + run_floats();
    const int64_t line_runs = run_taps_ > 1 ? 1 : geometry_.w().taps;
    geometry_.for_each_stretch(first, first + rows, [&](const Stretch& stretch) {
      geometry_.for_each_line(x, stretch, [&](int64_t line, const float* start) {
        for (int64_t tap = 0; tap < line_runs; ++tap) {
          const float** pointers = table + (line * line_runs + tap) * rows;
          if (start == nullptr) {
            std::fill_n(pointers, stretch.pixels, zeros);
          } else {
            point_along(start, geometry_.w().input(stretch.w, tap), stretch.pixels, pointers, zeros,
                        copies);
          }
        }
      });
      table += stretch.pixels;
    });
  }

  /// Points at one run for each of `pixels`, the first of which starts at pixel `at` of `line`.
  void point_along(const float* line, int64_t at, int64_t pixels, const float** pointers,
                   const float* zeros, float*& copies) const {
    const ConvAxis w = geometry_.w();
    const auto point_at_border = [&](int64_t pixel) {
      const int64_t start = at + pixel * w.stride;
      const int64_t begin = std::max<int64_t>(start, 0);
      const int64_t end = std::min(start + run_taps_, w.x_extent);
      pointers[pixel] = begin < end ? copies : zeros;
      if (begin >= end) return;
      std::fill_n(copies, run_floats(), 0.0F);
      std::copy(line + begin * channels_, line + end * channels_,
                copies + (begin - start) * channels_);
      copies += run_floats();
    };
    int64_t begin = 0;
    int64_t end = pixels;
    while (begin < end && at + begin * w.stride < 0) point_at_border(begin++);
    while (begin < end && at + (end - 1) * w.stride + run_taps_ > w.x_extent)
      point_at_border(--end);
#pragma GCC unroll 4
    for (int64_t pixel = begin; pixel < end; ++pixel) {
      pointers[pixel] = line + (at + pixel * w.stride) * w.x_stride;
    }
  }

  ConvGeometry geometry_;
  PaddedBand band_{geometry_};
  LayerOutput output_;
  PackedProduct product_;
  int64_t groups_;
  int64_t channels_ = 0;
  /// The taps along w that make one run: one, or all.
  int64_t run_taps_ = 1;
};

}  // namespace

std::unique_ptr<Step> make_direct_conv(const schema::Conv& operation) {
  return std::make_unique<DirectConv>(operation);
}

}  // namespace nnplay::player
