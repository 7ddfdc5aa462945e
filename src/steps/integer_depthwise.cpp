// The depthwise IntegerLayer: hands the kernel stretches of y with the lines under their windows.
#include <algorithm>

#include "src/steps/conv.h"
#include "src/steps/integer_layer.h"
#include "src/steps/integer_output.h"
#include "src/steps/loops.h"

namespace nnplay::player {
namespace {

/// One core's time for a multiply-add.
constexpr double kMultiplyNs = 0.03;
/// The sums of a detour, which stay in L1.
constexpr int64_t kDetourSums = int64_t{4} * 1024;

class IntegerDepthwise final : public Step {
 public:
  explicit IntegerDepthwise(const schema::IntegerLayer& operation)
      : geometry_(*operation.conv()), output_(operation) {}

  void bind(Binder& binder) override {
    const Tensor x = binder.read(kIntegerX);
    const Tensor weights = binder.read(kIntegerWeights);
    output_.bind(binder, 1, false);
    const Tensor& y = output_.y();
    geometry_.bind_pixels(binder, x, y);
    require(x.type == ElementType::U8 && x.contiguous(4) && x.extent[4] == channels(),
            "a depthwise integer layer must read bytes, and keep their contiguous channels");
    const int64_t size = checked_mul(geometry_.taps(), nnp_padded_columns(channels()));
    require(weights.type == ElementType::I16 && weights.rank == 1 && weights.extent[0] == size &&
                weights.contiguous(0) && !output_.has_weight_zeros(),
            "a depthwise integer layer's weights must be int16 of the size that their panels "
            "take, with no zeros");
    x_ = x.address;
    weights_ = weights.address;
    flops_ = checked_mul(y.elements(), checked_mul(geometry_.taps(), 2));
    if (y.elements() == 0) return;

    split_ = Split(y.elements() / channels(), kMultiplyNs * geometry_.taps() * channels(),
                   binder.threads());
    most_pixels_ = geometry_.w().y_extent;
    if (output_.detours()) most_pixels_ = std::clamp(kDetourSums / channels(), {1}, most_pixels_);
    lines_bytes_ = checked_mul(geometry_.lines(), sizeof(uint8_t*));
    binder.need_scratch(checked_add(checked_add(lines_bytes_, most_pixels_ * sizeof(float)),
                                    output_.scratch_bytes(most_pixels_, channels())));
  }

  void run(const Frame& frame) override {
    frame.parallel_for(split_.tasks, [&](int64_t task, int thread) {
      geometry_.for_each_stretch(split_.begin(task), split_.end(task), [&](Stretch stretch) {
        for (const int64_t end = stretch.w + stretch.pixels; stretch.w < end;
             stretch.w += stretch.pixels) {
          stretch.pixels = std::min(most_pixels_, end - stretch.w);
          run_stretch(frame, stretch, frame.scratch(thread));
        }
      });
    });
  }

  std::string describe() const override { return geometry_.describe() + " depthwise"; }
  int64_t flops() const override { return flops_; }

 private:
  int64_t channels() const { return output_.group_columns(); }

  void run_stretch(const Frame& frame, const Stretch& stretch, std::byte* scratch) const {
    auto* lines = reinterpret_cast<const uint8_t**>(scratch);
    geometry_.for_each_line(frame.at<uint8_t>(x_), stretch,
                            [&](int64_t line, const uint8_t* start) { lines[line] = start; });
    const Tensor& y = output_.y();
    const Tensor& residual = output_.residual();
    const IntegerOutput::Block block{.place = {stretch.offset_in(residual), residual.stride[3],
                                               stretch.offset_in(y), y.stride[3]},
                                     .rows = stretch.pixels,
                                     .columns = channels()};
    const ConvAxis& w = geometry_.w();
    const nnp_integer_depthwise job{
        .rows = 1,
        .pixels = stretch.pixels,
        .channels = channels(),
        .lines = lines,
        .window_lines = geometry_.lines(),
        .x_width = w.x_extent,
        .x_stride = w.x_stride,
        .x_zero = output_.x_zero(frame),
        .first = w.input(stretch.w, 0),
        .taps = w.taps,
        .stride = w.stride,
        .dilation = w.dilation,
        .weights = frame.at<int16_t>(weights_),
        .epilogue = output_.epilogue(frame, block, scratch + lines_bytes_)};
    frame.kernels->integer->convolve_depthwise(&job);
    if (!output_.detours()) return;

    const int64_t count = stretch.pixels * nnp_padded_columns(channels());
    auto* sums = reinterpret_cast<int32_t*>(scratch + lines_bytes_);
    auto* spare = reinterpret_cast<float*>(sums + count);
    std::fill_n(spare + count, stretch.pixels, output_.x_scale(frame));
    output_.finish(frame, block, {nullptr, spare + count}, sums, spare);
  }

  ConvGeometry geometry_;
  IntegerOutput output_;
  Address x_;
  Address weights_;
  int64_t flops_ = 0;
  /// Of the pixels of y.
  Split split_;
  int64_t most_pixels_ = 0;
  /// A thread's scratch holds the lines, and then a detour's sums and scales.
  int64_t lines_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Step> make_integer_depthwise(const schema::IntegerLayer& operation) {
  return std::make_unique<IntegerDepthwise>(operation);
}

}  // namespace nnplay::player
