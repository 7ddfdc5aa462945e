// Depthwise convolution: hands the kernel patches of y with the lines of x under their windows.
#include "src/steps/conv/depthwise.h"

#include "kernels/depthwise.h"

namespace nnplay::player {
namespace {

/// One core's time for a multiply-add, with the memory traffic that goes with it here.
constexpr double kDepthwiseMultiplyNs = 0.035;
/// The kernel passes over a patch once for each panel of channels, so it must stay in the cache.
constexpr int64_t kPatchFloats = int64_t{8} * 1024;

class DepthwiseConv final : public Step {
 public:
  explicit DepthwiseConv(const schema::Conv& operation) : layer_(operation) {}

  void bind(Binder& binder) override {
    const Tensor x = binder.read(operands::kX);
    layer_.bind(binder, x);
    const int64_t channels = layer_.channels();
    require(x.extent[4] == channels, "a depthwise Conv must keep the number of channels");
    patches_ = {};
    if (layer_.y().elements() == 0) return;

    x_ = x.address;
    patches_ = Patches(layer_.geometry(), layer_.y(), kPatchFloats / channels, layer_.pixel_ns(),
                       binder.threads());
    binder.need_scratch(patches_.lines_bytes());
  }

  void run(const Frame& frame) override {
    frame.parallel_for(patches_.tasks(), [&](int64_t task, int thread) {
      const float** lines = frame.scratch<const float*>(thread);
      patches_.for_each<float>(task, frame.at<float>(x_), lines, [&](const Patch& patch) {
        layer_.run(frame, patch, lines, layer_.geometry().w().x_stride);
      });
    });
  }

  std::string describe() const override { return layer_.geometry().describe() + " depthwise"; }
  int64_t flops() const override { return layer_.flops(); }

 private:
  DepthwiseLayer layer_;
  Address x_;
  Patches patches_;
};

}  // namespace

void DepthwiseLayer::bind(const Binder& binder, const Tensor& x) {
  const Tensor weights = binder.read(operands::layer::kWeights);
  output_.bind(binder, 1);
  geometry_.bind(binder, x, y());
  require(weights.rank == 1, "a Conv's weights must have one axis");
  require_panels(weights, 1, geometry_.taps(), channels());
  weights_ = weights.address;
  flops_ = checked_mul(y().elements(), checked_mul(geometry_.taps(), 2));
}

double DepthwiseLayer::pixel_ns() const {
  return kDepthwiseMultiplyNs * geometry_.taps() * channels();
}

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
