// The Pool step. It clips each window to the input, so that the kernels never meet padding: the
// pixels near the ends of a row go to them one by one, and all those between as one run.
#include "kernels/pool.h"

#include <limits>

#include "kernels/pool_parts.h"
#include "src/steps/contract.h"
#include "src/steps/conv/band_layer.h"
#include "src/steps/loops.h"
#include "src/steps/product/integer_output.h"

namespace nnplay::player {
namespace {

using schema::PoolOp;
using enum ElementType;

constexpr int kPooledRank = 5;
constexpr int kChannelAxis = 4;
constexpr double kPoolNsPerTap = 0.05;
/// The maximum of bytes has four times the lanes.
constexpr double kNsPerByteMaxTap = 0.015;
/// A bound on extents, paddings and windows under which sums of a few of them cannot overflow.
constexpr int64_t kLargestSpan = int64_t{1} << 60;
/// The same for the sum of a window of bytes.
constexpr double kMostByteTaps = 0x1p54;

/// What is left of one window on one axis.
struct Clipped {
  /// The offset in x of the first tap that falls on it.
  int64_t offset;
  int64_t taps;
  /// This axis's factor in an average's divisor.
  int64_t counted;
};

/// One of d, h and w.
struct Axis {
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t before = 0;
  int64_t after = 0;
  int64_t inputs = 0;
  int64_t outputs = 0;
  int64_t x_stride = 0;
  int64_t y_stride = 0;
  /// The outputs from `inner_begin` up to `inner_end` have every tap on the input, and counted.
  int64_t inner_begin = 0;
  int64_t inner_end = 0;

  int64_t span() const { return (taps - 1) * dilation + 1; }

  void check() const {
    for (const int64_t size : {before, after, inputs, span(), checked_mul(outputs, stride)}) {
      require(size >= -kLargestSpan && size <= kLargestSpan, "sizes must fit in 64 bits");
    }
  }

  void find_inner_outputs() {
    const int64_t last_start = inputs + std::min<int64_t>(after, 0) + before - span();
    inner_begin = divide_up(std::max<int64_t>(before, 0), stride);
    inner_end = last_start < 0 ? 0 : std::min(last_start / stride + 1, outputs);
  }

  /// How far a move of `pixels` goes in x; 0 if it would leave x, in which case it is never made.
  int64_t x_distance(int64_t pixels) const { return pixels < inputs ? pixels * x_stride : 0; }

  int64_t taps_below(int64_t start, int64_t limit) const {
    return nnp_taps_below(start, limit, taps, dilation);
  }

  Clipped clip(int64_t output, bool counts_padding) const {
    const int64_t start = output * stride - before;
    if (output >= inner_begin && output < inner_end) return {start * x_stride, taps, taps};
    const int64_t skipped = taps_below(start, 0);
    const int64_t inside = taps_below(start, inputs) - skipped;
    return {inside > 0 ? (start + skipped * dilation) * x_stride : 0, inside,
            counts_padding ? taps_below(start, inputs + after) : inside};
  }
};

class PoolStep final : public BandLayer {
 public:
  [[gnu::cold]] explicit PoolStep(const schema::Pool& operation)
      : operation_(operation), op_(operation.op()) {
    require(op_ <= PoolOp::Sum, "a pooling is of a known kind");
    require(operation.window()->size() == axes_.size(), "a window has three axes");
    for (size_t i = 0; i < axes_.size(); ++i) {
      const schema::WindowAxis& window = *operation.window()->Get(i);
      require(window.taps() > 0 && window.stride() > 0 && window.dilation() > 0,
              "a window's taps, stride and dilation are positive");
      axes_[i] = {.taps = window.taps(), .stride = window.stride(), .dilation = window.dilation()};
    }
  }

  [[gnu::cold]] void bind(Binder& binder) override {
    const Tensor x = binder.read(operands::kX);
    const Tensor y = binder.write(operands::kY);
    for (const Tensor* image : {&x, &y}) {
      require(image->rank == kPooledRank && image->contiguous(kChannelAxis),
              "a pooling takes images with contiguous channels");
    }
    bind_types(x.type, y.type);
    require(x.extent[0] == y.extent[0] && x.extent[kChannelAxis] == y.extent[kChannelAxis],
            "a pooling keeps the batch and the channels");
    x_ = x.address;
    y_ = y.address;
    channels_ = y.extent[kChannelAxis];
    window_taps_ = 1;
    for (int i = 0; i < 3; ++i) {
      Axis& axis = axes_[i];
      axis.before = binder.argument(operands::window::kPadBefore + i);
      axis.after = binder.argument(operands::window::kPadAfter + i);
      axis.inputs = x.extent[1 + i];
      axis.outputs = y.extent[1 + i];
      axis.x_stride = x.stride[1 + i];
      axis.y_stride = y.stride[1 + i];
      axis.check();
      axis.find_inner_outputs();
      window_taps_ *= static_cast<double>(std::min(axis.taps, axis.inputs));
    }
    require(x_type_ != U8 || window_taps_ <= kMostByteTaps, "sizes must fit in 64 bits");
    split_ = {};
    if (y.elements() == 0) return;

    rows_ = {};
    rows_.push(y.extent[0], {x.stride[0], y.stride[0], 0, 0});
    rows_.push(y.extent[1], {0, y.stride[1], 1, 0});
    rows_.push(y.extent[2], {0, y.stride[2], 0, 1});
    const double tap_ns = x_type_ == U8 && op_ == PoolOp::Max ? kNsPerByteMaxTap : kPoolNsPerTap;
    split_ = Split(y.elements() / channels_, tap_ns * window_taps_ * static_cast<double>(channels_),
                   binder.threads());
  }

  void run(const Frame& frame) override {
    const int64_t width = axes_[2].outputs;
    frame.parallel_for(split_.tasks, [&](int64_t task, int) {
      const int64_t begin = split_.begin(task);
      const int64_t end = split_.end(task);
      int64_t row = begin / width;
      rows_.for_each(row, (end - 1) / width + 1, [&](const Row& at) {
        const int64_t first = row++ * width;
        pool_row(frame, at, std::max<int64_t>(begin - first, 0), std::min(end - first, width),
                 channels_);
      });
    });
  }

  BandTraits traits() const override {
    const Axis& h = axes_[1];
    return {.stride = h.stride, .span = h.span(), .padding = h.before, .keeps_channels = true};
  }

  void compute(const Frame& frame, const Band& band) const override {
    const int64_t top = band.image * axes_[1].outputs;
    rows_.for_each(top + band.rows.begin, top + band.rows.end, [&](Row at) {
      at[kX] += band.first_channel;
      at[kY] += band.first_channel;
      pool_row(frame, at, 0, axes_[2].outputs, band.channels);
    });
  }

  [[gnu::cold]] std::string describe() const override {
    std::string text = axes_[0].taps > 1 ? std::to_string(axes_[0].taps) + "x" : "";
    return text + std::to_string(axes_[1].taps) + "x" + std::to_string(axes_[2].taps) + " " +
           schema::EnumNamePoolOp(op_);
  }

  int64_t flops() const override {
    const double taps = window_taps_ * static_cast<double>(split_.items * channels_);
    return static_cast<int64_t>(std::min<double>(taps, kLargestSpan));
  }

 private:
  /// A row of output pixels: where its image starts in x, where it starts in y, and its d and h.
  using Row = Loops<4>::Offsets;
  enum { kX, kY, kDepth, kHeight };

  void bind_types(ElementType x, ElementType y) {
    const bool averages_bytes = x == U8 && op_ != PoolOp::Max;
    require((x == F32 || x == U8) && (y == x || (averages_bytes && y == F32)),
            "a pooling keeps float32 or bytes, or makes a float32 average of bytes");
    x_type_ = x;
    y_type_ = y;
    if (averages_bytes) x_params_ = checked_quant_params(operation_.x());
    if (averages_bytes && y == U8) y_params_ = checked_quant_params(operation_.y());
  }

  /// Pools the pixels from `begin` up to `end` of one row.
  void pool_row(const Frame& frame, const Row& row, int64_t begin, int64_t end,
                int64_t channels) const {
    const bool counts_padding = op_ == PoolOp::AverageWithPadding;
    const Clipped d = axes_[0].clip(row[kDepth], counts_padding);
    const Clipped h = axes_[1].clip(row[kHeight], counts_padding);
    const Axis& across = axes_[2];
    const int64_t x_size = size_of(x_type_);
    const int64_t y_size = size_of(y_type_);
    for (int64_t pixel = begin, pixels = 0; pixel < end; pixel += pixels) {
      const bool inner = pixel >= across.inner_begin && pixel < across.inner_end;
      pixels = inner ? std::min(across.inner_end, end) - pixel : 1;
      const Clipped w = across.clip(pixel, counts_padding);
      nnp_pool_run run = {
          .x = frame.at(x_) + (row[kX] + d.offset + h.offset + w.offset) * x_size,
          .y = frame.at(y_) + (row[kY] + pixel * across.y_stride) * y_size,
          .pixels = pixels,
          .channels = channels,
          .x_stride = across.x_distance(across.stride),
          .y_stride = across.y_stride,
          .taps = {d.taps, h.taps, w.taps},
      };
      for (int i = 0; i < 3; ++i) run.tap_stride[i] = axes_[i].x_distance(axes_[i].dilation);
      const double counted = static_cast<double>(d.counted) * static_cast<double>(h.counted) *
                             static_cast<double>(w.counted);
      pool_run(*frame.kernels->pool, run, op_ == PoolOp::Sum ? 1 : std::max(counted, 1.0));
    }
  }

  void pool_run(const nnp_pool_kernels& kernels, nnp_pool_run& run, double divisor) const {
    // Pixels that abut in both images are one long pixel, which fills the lanes at any channels.
    if (run.x_stride == run.channels && run.y_stride == run.channels) {
      run.channels *= run.pixels;
      run.pixels = 1;
    }
    if (x_type_ == U8 && op_ == PoolOp::Max) {
      kernels.max_bytes(&run);
    } else if (x_type_ == U8) {
      kernels.average_bytes(&run, static_cast<float>(divisor), x_params_,
                            y_type_ == U8 ? &y_params_ : nullptr);
    } else if (run.taps[0] == 0 || run.taps[1] == 0 || run.taps[2] == 0) {
      const float nothing = op_ == PoolOp::Max ? -std::numeric_limits<float>::infinity() : 0;
      for (int64_t pixel = 0; pixel < run.pixels; ++pixel) {
        std::fill_n(static_cast<float*>(run.y) + pixel * run.y_stride, run.channels, nothing);
      }
    } else if (op_ == PoolOp::Max) {
      kernels.max(&run);
    } else if (window_taps_ > static_cast<double>(NNP_POOL_LONGEST_SUM)) {
      nnp_average_in_parts(kernels.average, &run, divisor);
    } else {
      kernels.average(&run, static_cast<float>(divisor));
    }
  }

  const schema::Pool& operation_;
  PoolOp op_;
  std::array<Axis, 3> axes_;
  Address x_;
  Address y_;
  ElementType x_type_ = F32;
  ElementType y_type_ = F32;
  nnp_quant_params x_params_{};
  nnp_quant_params y_params_{};
  int64_t channels_ = 0;
  double window_taps_ = 0;
  Loops<4> rows_;
  /// Of all the output pixels.
  Split split_;
};

void check_enums(const schema::Pool& operation, const Vocabulary& vocabulary) {
  vocabulary.check(operation.op(), "pooling");
}

}  // namespace

[[gnu::cold]] std::unique_ptr<BandLayer> make_pool(const schema::Pool& operation) {
  return std::make_unique<PoolStep>(operation);
}

template <>
Contract<schema::Pool> contract() {
  return {construct<PoolStep>, check_enums, x_as_if_stored};
}

}  // namespace nnplay::player
