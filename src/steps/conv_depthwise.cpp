// Depthwise convolution: hands the kernel patches of y with the lines of x under their windows.
#include "src/steps/conv_depthwise.h"

#include "kernels/depthwise.h"
#include "src/steps/loops.h"

namespace nnplay::player {
namespace {

/// One core's time for a multiply-add, with the memory traffic that goes with it here.
constexpr double kMultiplyNs = 0.035;
/// The kernel passes over a patch once for each panel of channels, so it must stay in the cache.
constexpr int64_t kPatchFloats = int64_t{8} * 1024;
/// So that one panel of the lines under a window fits in L1.
constexpr int64_t kMostPatchWidth = 112;
/// With fewer rows than this for each thread, tasks cut across rows.
constexpr int64_t kRowsToShare = 3;

class DepthwiseConv final : public Step {
 public:
  explicit DepthwiseConv(const schema::Conv& operation) : layer_(operation) {}

  void bind(Binder& binder) override {
    const Tensor x = binder.read(0);
    layer_.bind(binder, x);
    const int64_t channels = layer_.channels();
    require(x.extent[4] == channels, "a depthwise Conv must keep the number of channels");
    if (layer_.y().elements() == 0) return;

    x_ = x.address;
    const int64_t pixels = layer_.y().elements() / channels;
    const int64_t width = layer_.geometry().w().y_extent;
    item_pixels_ = pixels / width >= kRowsToShare * binder.threads() ? width : 1;
    split_ = Split(pixels / item_pixels_, layer_.pixel_ns() * item_pixels_, binder.threads());
    patch_width_ = divide_up(width, divide_up(width, kMostPatchWidth));
    patch_rows_ =
        std::clamp<int64_t>(kPatchFloats / channels / patch_width_, 1, layer_.y().extent[2]);
    binder.need_scratch(
        checked_mul(layer_.geometry().lines(), patch_rows_ * int64_t{sizeof(float*)}));
  }

  void run(const Frame& frame) override {
    frame.parallel_for(split_.tasks, [&](int64_t task, int thread) {
      run_task(frame, task, frame.scratch<const float*>(thread));
    });
  }

  std::string describe() const override { return layer_.geometry().describe() + " depthwise"; }
  int64_t flops() const override { return layer_.flops(); }

 private:
  /// Stacks like stretches into patches.
  void run_task(const Frame& frame, int64_t task, const float** lines) const {
    const ConvGeometry& geometry = layer_.geometry();
    Patch patch{.channels = layer_.channels()};
    const auto add = [&](const Stretch& stretch) {
      const bool stacks = patch.rows < patch_rows_ && stretch.h == patch.top.h + patch.rows &&
                          stretch.w == patch.top.w && stretch.pixels == patch.top.pixels;
      if (!stacks) flush(frame, patch, lines);
      if (patch.rows == 0) patch.top = stretch;
      const float** row = lines + patch.rows++ * geometry.lines();
      geometry.for_each_line(frame.at<float>(x_), stretch,
                             [&](int64_t line, const float* start) { row[line] = start; });
    };
    geometry.for_each_stretch(split_.begin(task) * item_pixels_, split_.end(task) * item_pixels_,
                              add);
    flush(frame, patch, lines);
  }

  /// Computes the patch, and leaves it empty.
  void flush(const Frame& frame, Patch& patch, const float* const* lines) const {
    if (patch.rows == 0) return;
    const int64_t end = patch.top.w + patch.top.pixels;
    for (Patch part = patch; part.top.w < end; part.top.w += patch_width_) {
      part.top.pixels = std::min(patch_width_, end - part.top.w);
      layer_.run(frame, part, lines, layer_.geometry().w().x_stride);
    }
    patch.rows = 0;
  }

  DepthwiseLayer layer_;
  Address x_;
  /// Tasks are made of whole rows, or of single pixels.
  int64_t item_pixels_ = 1;
  Split split_;
  int64_t patch_width_ = 0;
  int64_t patch_rows_ = 0;
};

}  // namespace

void DepthwiseLayer::bind(const Binder& binder, const Tensor& x) {
  const Tensor weights = binder.read(1);
  output_.bind(binder, 1);
  geometry_.bind(binder, x, y());
  require(weights.rank == 1, "a Conv's weights must have one axis");
  require_panels(weights, 1, geometry_.taps(), channels());
  weights_ = weights.address;
  flops_ = checked_mul(y().elements(), checked_mul(geometry_.taps(), 2));
}

double DepthwiseLayer::pixel_ns() const { return kMultiplyNs * geometry_.taps() * channels(); }

void DepthwiseLayer::run(const Frame& frame, const Patch& patch, const float* const* lines,
                         int64_t x_stride) const {
  const ConvAxis& w = geometry_.w();
  const Tensor& residual = output_.residual();
  const LayerOutput::Place place{patch.top.offset_in(residual), residual.stride[3],
                                 patch.top.offset_in(y()), y().stride[3]};
  const nnp_depthwise job{
      .rows = patch.rows,
      .pixels = patch.top.pixels,
      .channels = patch.channels,
      .lines = lines,
      .window_lines = geometry_.lines(),
      .x_width = w.x_extent,
      .x_stride = x_stride,
      .first = w.input(patch.top.w, 0),
      .taps = w.taps,
      .stride = w.stride,
      .dilation = w.dilation,
      .weights = frame.at<float>(weights_) + patch.first_channel * geometry_.taps(),
      .epilogue = output_.epilogue(frame, place, 0, patch.first_channel),
      .residual_row_stride = residual.stride[2],
      .y_row_stride = y().stride[2]};
  frame.kernels->depthwise->convolve(&job);
  const int64_t together = job.y_row_stride == job.pixels * job.epilogue.y_stride ? job.rows : 1;
  for (int64_t row = 0; row < job.rows; row += together) {
    output_.finish(frame, nnp_depthwise_row(&job, row), together * job.pixels, job.channels);
  }
}

std::unique_ptr<Step> make_depthwise_conv(const schema::Conv& operation) {
  return std::make_unique<DepthwiseConv>(operation);
}

}  // namespace nnplay::player
