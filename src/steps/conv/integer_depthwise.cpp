// The depthwise IntegerLayer: hands the kernel patches of y with the lines under their windows.
#include <algorithm>

#include "src/steps/conv/integer_layer.h"
#include "src/steps/conv/patches.h"
#include "src/steps/product/integer_output.h"

namespace nnplay::player {
namespace {

/// One core's time for a multiply-add.
constexpr double kIntegerTapNs = 0.025;
/// The kernel passes over a patch once for each few channels, so a cache line for each of this many
/// pixels of x must stay in L1.
constexpr int64_t kPatchInputs = 200;
/// The sums of an unfused epilogue, which stay in L1.
constexpr int64_t kDepthwiseUnfusedSums = int64_t{4} * 1024;

class IntegerDepthwise final : public Step {
 public:
  [[gnu::cold]] explicit IntegerDepthwise(const schema::IntegerLayer& operation)
      : geometry_(*operation.conv()), output_(operation) {}

  [[gnu::cold]] void bind(Binder& binder) override {
    const Tensor x = binder.read(operands::kX);
    const Tensor weights = binder.read(operands::layer::kWeights);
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
    patches_ = {};
    if (y.elements() == 0) return;

    patches_ = Patches(geometry_, y, kPatchInputs / geometry_.h().stride / geometry_.w().stride,
                       kIntegerTapNs * geometry_.taps() * channels(), binder.threads());
    const int64_t pixels = patches_.most_pixels();
    const int64_t panels = std::max<int64_t>(kDepthwiseUnfusedSums / pixels / NNP_PANEL_WIDTH, 1);
    most_channels_ = output_.is_unfused() ? panels * NNP_PANEL_WIDTH : channels();
    binder.need_scratch(checked_add(checked_add(patches_.lines_bytes(), pixels * sizeof(float)),
                                    output_.scratch_bytes(pixels, most_channels_)));
  }

  void run(const Frame& frame) override {
    frame.parallel_for(patches_.tasks(), [&](int64_t task, int thread) {
      const uint8_t** lines = frame.scratch<const uint8_t*>(thread);
      std::byte* scratch = frame.scratch(thread) + patches_.lines_bytes();
      patches_.for_each<uint8_t>(task, frame.at<uint8_t>(x_), lines, [&](Patch patch) {
        for (; patch.first_channel < channels(); patch.first_channel += most_channels_) {
          patch.channels = std::min(most_channels_, channels() - patch.first_channel);
          run_patch(frame, patch, lines, scratch);
        }
      });
    });
  }

  [[gnu::cold]] std::string describe() const override {
    return geometry_.describe() + " depthwise";
  }
  int64_t flops() const override { return flops_; }

 private:
  int64_t channels() const { return output_.group_columns(); }

  /// The block of y that starts at a row of a patch.
  IntegerOutput::Block block_of(const Patch& patch, int64_t row, int64_t rows) const {
    Stretch stretch = patch.top;
    stretch.h += row;
    const Tensor& y = output_.y();
    const Tensor& residual = output_.residual();
    return {.place = {stretch.offset_in(residual), residual.stride[3], stretch.offset_in(y),
                      y.stride[3]},
            .rows = rows * stretch.pixels,
            .first_column = patch.first_channel,
            .columns = patch.channels};
  }

  /// Moves the lines of a patch along the channels.
  void shift_lines(const Patch& patch, const uint8_t** lines, int64_t channels) const {
    for (int64_t i = 0; channels != 0 && i < patch.rows * geometry_.lines(); ++i) {
      if (lines[i] != nullptr) lines[i] += channels;
    }
  }

  void run_patch(const Frame& frame, const Patch& patch, const uint8_t** lines,
                 std::byte* scratch) const {
    const ConvAxis& w = geometry_.w();
    const nnp_integer_epilogue epilogue = output_.epilogue(frame, block_of(patch, 0, 1), scratch);
    const nnp_integer_depthwise job{
        .rows = patch.rows,
        .pixels = patch.top.pixels,
        .channels = patch.channels,
        .lines = lines,
        .window_lines = geometry_.lines(),
        .x_width = w.x_extent,
        .x_stride = w.x_stride,
        .x_zero = output_.zero_of_a(frame),
        .first = w.input(patch.top.w, 0),
        .taps = w.taps,
        .stride = w.stride,
        .dilation = w.dilation,
        .weights = frame.at<int16_t>(weights_) + patch.first_channel * geometry_.taps(),
        .epilogue = epilogue,
        .residual_row_stride = output_.residual().stride[2],
        .y_row_stride =
            output_.is_unfused() ? patch.top.pixels * epilogue.y_stride : output_.y().stride[2]};
    shift_lines(patch, lines, patch.first_channel);
    frame.kernels->integer->convolve_depthwise(&job);
    shift_lines(patch, lines, -patch.first_channel);
    if (output_.is_unfused())
      finish_unfused(frame, patch, reinterpret_cast<int32_t*>(scratch), job.y_row_stride);
  }

  void finish_unfused(const Frame& frame, const Patch& patch, int32_t* sums,
                      int64_t row_stride) const {
    const auto runs_on = [&](const Tensor& image) {
      return image.stride[2] == patch.top.pixels * image.stride[3];
    };
    const int64_t together = runs_on(output_.y()) && runs_on(output_.residual()) ? patch.rows : 1;
    auto* spare = reinterpret_cast<float*>(sums + patch.rows * row_stride);
    float* scales = spare + patch.rows * row_stride;
    std::fill_n(scales, together * patch.top.pixels, output_.x_scale(frame));
    for (int64_t row = 0; row < patch.rows; row += together) {
      output_.finish(frame, block_of(patch, row, together), {nullptr, scales},
                     sums + row * row_stride, spare);
    }
  }

  ConvGeometry geometry_;
  IntegerOutput output_;
  Address x_;
  Address weights_;
  int64_t flops_ = 0;
  /// A thread's scratch holds their lines, and then an unfused epilogue's sums and scales.
  Patches patches_;
  int64_t most_channels_ = 0;
};

}  // namespace

[[gnu::cold]] std::unique_ptr<Step> make_integer_depthwise(const schema::IntegerLayer& operation) {
  return std::make_unique<IntegerDepthwise>(operation);
}

}  // namespace nnplay::player
