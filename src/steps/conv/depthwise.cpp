// Depthwise convolution: hands the kernel patches of y with the lines of x under their windows.
// That kernel also takes layers of small groups, and first layers, whose x has a few channels.
#include "kernels/depthwise.h"

#include "src/steps/conv/patches.h"
#include "src/steps/product/layer_output.h"

namespace nnplay::player {
namespace {

/// One core's time for a multiply-add, with the memory traffic that goes with it here.
constexpr double kDepthwiseMultiplyNs = 0.035;
constexpr double kDenseMultiplyNs = 0.02;
/// The kernel passes over a patch once for each panel of channels, so it must stay in the cache.
constexpr int64_t kPatchFloats = int64_t{8} * 1024;
/// Lines of few channels take little of the cache, and stream from memory best when they are whole.
constexpr int64_t kShallowWidth = 1024;
/// A band is in the cache already, and goes to the kernel about this many lines of x at a time.
constexpr int64_t kBandLines = 256;

class DepthwiseConv final : public BandLayer {
 public:
  [[gnu::cold]] DepthwiseConv(const schema::Conv& operation, nnp_sources kind)
      : geometry_(operation),
        output_(operation.activation()),
        kind_(kind),
        groups_(operation.groups()) {}

  [[gnu::cold]] void bind(Binder& binder) override {
    const Tensor x = binder.read(operands::kX);
    const Tensor weights = binder.read(operands::layer::kWeights);
    output_.bind(binder, 1);
    const Tensor& y = output_.y();
    const int64_t channels = y.extent[4];
    bind_sources(binder, x, y);
    terms_ = checked_mul(geometry_.taps(), sources_);
    require(weights.rank == 1, "a Conv's weights must have one axis");
    require_panels(weights, 1, terms_, channels);
    flops_ = checked_mul(y.elements(), checked_mul(terms_, 2));
    patches_ = {};
    if (y.elements() == 0) return;

    x_ = x.address;
    x_batch_stride_ = x.stride[0];
    weights_ = weights.address;
    patches_ =
        Patches(geometry_, y, kPatchFloats / channels,
                (sources_ > 1 ? kDenseMultiplyNs : kDepthwiseMultiplyNs) * terms_ * channels,
                binder.threads(), kind_ == NNP_SOURCES_ALL ? kShallowWidth : Patches::kMostWidth);
    band_rows_ = divide_up(kBandLines, geometry_.lines());
    binder.need_scratch(
        std::max(patches_.lines_bytes(), band_rows_ * geometry_.lines() * int64_t{sizeof(float*)}));
  }

  void run(const Frame& frame) override {
    frame.parallel_for(patches_.tasks(), [&](int64_t task, int thread) {
      const float** lines = frame.scratch<const float*>(thread);
      patches_.for_each<float>(task, frame.at<float>(x_), lines,
                               [&](const Patch& patch) { run_patch(frame, patch, lines); });
    });
  }

  BandTraits traits() const override {
    BandTraits traits = geometry_.band_traits();
    traits.keeps_channels = kind_ != NNP_SOURCES_ALL;
    traits.reads_ring = true;
    return traits;
  }

  void compute(const Frame& frame, const Band& band) const override {
    const ConvAxis& h = geometry_.h();
    const float* x = frame.at<float>(x_) + band.image * x_batch_stride_ +
                     (kind_ != NNP_SOURCES_ALL ? band.first_channel : 0);
    Patch patch{.top = {.n = band.image, .h = band.rows.begin, .pixels = geometry_.w().y_extent},
                .first_channel = band.first_channel,
                .channels = band.channels};
    for (; patch.top.h < band.rows.end; patch.top.h += band_rows_) {
      patch.rows = std::min(band_rows_, band.rows.end - patch.top.h);
      const float** line = frame.scratch<const float*>(0);
      for (int64_t row = patch.top.h; row < patch.top.h + patch.rows; ++row) {
        for (int64_t tap = 0; tap < h.taps; ++tap) {
          const int64_t input = h.input(row, tap);
          *line++ = h.inside(input) ? x + input % band.ring_rows * h.x_stride : nullptr;
        }
      }
      run_patch(frame, patch, frame.scratch<const float*>(0));
    }
  }

  [[gnu::cold]] std::string describe() const override {
    constexpr const char* kKinds[] = {" depthwise", " in small groups", " direct, shallow"};
    return geometry_.describe() + kKinds[kind_];
  }
  int64_t flops() const override { return flops_; }

 private:
  void bind_sources(const Binder& binder, const Tensor& x, const Tensor& y) {
    if (kind_ == NNP_SOURCES_ALL) {
      geometry_.bind_planar(binder, x, y);
      sources_ = x.extent[4];
      source_stride_ = x.stride[4];
      return;
    }
    geometry_.bind(binder, x, y);
    require(x.extent[4] == y.extent[4], "a depthwise Conv must keep the number of channels");
    if (kind_ == NNP_SOURCES_OWN) return;
    sources_ = y.extent[4] / groups_;
    require(sources_ * groups_ == y.extent[4] && sources_ >= 2 &&
                NNP_MOST_GROUP_CHANNELS % sources_ == 0,
            "small groups must have 2, 4, 8 or 16 channels");
  }

  /// `lines` are as in `nnp_depthwise`, for the patch's first channel.
  void run_patch(const Frame& frame, const Patch& patch, const float* const* lines) const {
    const ConvAxis& w = geometry_.w();
    const Tensor& y = output_.y();
    const Tensor& residual = output_.residual();
    const OutputPlace place{patch.top.offset_in(residual), residual.stride[3],
                            patch.top.offset_in(y), y.stride[3]};
    const nnp_depthwise job{.rows = patch.rows,
                            .pixels = patch.top.pixels,
                            .channels = patch.channels,
                            .lines = lines,
                            .window_lines = geometry_.lines(),
                            .x_width = w.x_extent,
                            .x_stride = w.x_stride,
                            .first = w.input(patch.top.w, 0),
                            .taps = w.taps,
                            .stride = w.stride,
                            .dilation = w.dilation,
                            .weights = frame.at<float>(weights_) + patch.first_channel * terms_,
                            .epilogue = output_.epilogue(frame, place, 0, patch.first_channel),
                            .residual_row_stride = residual.stride[2],
                            .y_row_stride = y.stride[2],
                            .kind = kind_,
                            .more_sources = sources_ - 1,
                            .source_stride = source_stride_};
    frame.kernels->depthwise->convolve(&job);
    const int64_t together = job.y_row_stride == job.pixels * job.epilogue.y_stride ? job.rows : 1;
    for (int64_t row = 0; row < job.rows; row += together) {
      output_.finish(frame, nnp_depthwise_row(&job, row), together * job.pixels, job.channels);
    }
  }

  ConvGeometry geometry_;
  LayerOutput output_;
  nnp_sources kind_;
  int64_t groups_;
  int64_t sources_ = 1;
  int64_t source_stride_ = 0;
  /// Of each sum.
  int64_t terms_ = 0;
  Address x_;
  int64_t x_batch_stride_ = 0;
  Address weights_;
  int64_t flops_ = 0;
  Patches patches_;
  int64_t band_rows_ = 0;
};

}  // namespace

[[gnu::cold]] std::unique_ptr<BandLayer> make_depthwise_conv(const schema::Conv& operation,
                                                             nnp_sources kind) {
  return std::make_unique<DepthwiseConv>(operation, kind);
}

}  // namespace nnplay::player
