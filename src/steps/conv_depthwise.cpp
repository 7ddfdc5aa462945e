// Depthwise convolution: hands the kernel each stretch of y with the lines of x under its window.
#include "kernels/depthwise.h"
#include "src/steps/conv.h"
#include "src/steps/layer_output.h"
#include "src/steps/loops.h"

namespace nnplay::player {
namespace {

/// One core's time for a multiply-add, with the memory traffic that goes with it here.
constexpr double kMultiplyNs = 0.04;

class DepthwiseConv final : public Step {
 public:
  explicit DepthwiseConv(const schema::Conv& operation)
      : geometry_(operation), output_(operation.activation()) {}

  void bind(Binder& binder) override {
    const Tensor x = binder.read(0);
    const Tensor weights = binder.read(1);
    output_.bind(binder, 1);
    const Tensor& y = output_.y();
    geometry_.bind(binder, x, y);
    const int64_t channels = x.extent[4];
    require(y.extent[4] == channels, "a depthwise Conv must keep the number of channels");
    require(weights.rank == 1, "a Conv's weights must have one axis");
    require_panels(weights, 1, geometry_.taps(), channels);
    flops_ = checked_mul(y.elements(), checked_mul(geometry_.taps(), 2));
    if (y.elements() == 0) return;

    x_ = x.address;
    weights_ = weights.address;
    split_ =
        Split(y.elements() / channels, kMultiplyNs * geometry_.taps() * channels, binder.threads());
    binder.need_scratch(geometry_.lines() * int64_t{sizeof(nnp_depthwise_line)});
  }

  void run(const Frame& frame) override {
    frame.parallel_for(split_.tasks, [&](int64_t task, int thread) {
      geometry_.for_each_stretch(split_.begin(task), split_.end(task), [&](const Stretch& stretch) {
        run_stretch(frame, stretch, frame.scratch<nnp_depthwise_line>(thread));
      });
    });
  }

  std::string describe() const override { return geometry_.describe() + " depthwise"; }
  int64_t flops() const override { return flops_; }

 private:
  static int64_t offset_of(const Stretch& stretch, const Tensor& image) {
    return stretch.n * image.stride[0] + stretch.d * image.stride[1] + stretch.h * image.stride[2] +
           stretch.w * image.stride[3];
  }

  void run_stretch(const Frame& frame, const Stretch& stretch, nnp_depthwise_line* lines) const {
    const ConvAxis& w = geometry_.w();
    int64_t line_count = 0;
    geometry_.for_each_line(frame.at<float>(x_), stretch, [&](int64_t line, const float* start) {
      if (start != nullptr) lines[line_count++] = {start, line * w.taps};
    });
    const Tensor& residual = output_.residual();
    const Tensor& y = output_.y();
    const LayerOutput::Place place{offset_of(stretch, residual), residual.stride[3],
                                   offset_of(stretch, y), y.stride[3]};
    const nnp_depthwise job{.pixels = stretch.pixels,
                            .channels = y.extent[4],
                            .lines = lines,
                            .line_count = line_count,
                            .x_width = w.x_extent,
                            .x_stride = w.x_stride,
                            .first = w.input(stretch.w, 0),
                            .taps = w.taps,
                            .stride = w.stride,
                            .dilation = w.dilation,
                            .weights = frame.at<float>(weights_),
                            .window_taps = geometry_.taps(),
                            .epilogue = output_.epilogue(frame, place, 0, 0)};
    frame.kernels->depthwise->convolve(&job);
    output_.finish(frame, job.epilogue, job.pixels, job.channels);
  }

  ConvGeometry geometry_;
  LayerOutput output_;
  Address x_;
  Address weights_;
  int64_t flops_ = 0;
  Split split_;
};

}  // namespace

std::unique_ptr<Step> make_depthwise_conv(const schema::Conv& operation) {
  return std::make_unique<DepthwiseConv>(operation);
}

}  // namespace nnplay::player
