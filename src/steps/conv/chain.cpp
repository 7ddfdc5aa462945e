// The `conv_block` step: a pointwise convolution and the depthwise one that reads it.
//
// The image between them exists only as a ring of rows for one slab of channels, in a thread's
// scratch. The product adds a few rows to the ring, and the depthwise kernel uses them while they
// are in the nearest cache. A task takes some channels of a band of rows; the rows of the ring that
// two bands share are computed by both, with the same bits.
#include "kernels/map.h"
#include "kernels/product.h"
#include "schema/panels.h"
#include "src/steps/contract.h"
#include "src/steps/conv/depthwise.h"
#include "src/steps/loops.h"
#include "src/steps/product/column_split.h"
#include "src/steps/product/packed_weights.h"

namespace nnplay::player {
namespace {

struct RingSize {
  int64_t slab;
  int64_t floats;
};
/// If x and y have no more floats than this, to pass over them once for each slab costs little...
constexpr int64_t kSmallImages = int64_t{256} * 1024;
/// ...so slabs are narrow, which lets threads share them out and the ring stay in L1.
constexpr RingSize kNarrowRing = {32, int64_t{8} * 1024};
/// Larger images stream past once, through a ring in L2.
constexpr RingSize kWideRing = {1024, int64_t{48} * 1024};
/// Fewer channels than this would not fill a vector, and join the slab before them.
constexpr int64_t kLeastSlab = NNP_HALF_PANEL_WIDTH;
/// The fewest rows of x that a band has for each that its neighbour computes too: if the threads
/// could share the channels instead,
constexpr int64_t kBandRows = 10;
/// if those are so few that the threads would often write to one cache line,
constexpr int64_t kShortBandRows = 3;
constexpr int64_t kFewPanelsPerThread = 4;
/// and if there are more bands than threads, which only evens out the load.
constexpr int64_t kSpareBandRows = 20;
/// One core's time for a multiply-add of the product.
constexpr double kBlockMultiplyNs = 0.022;

class ConvBlock final : public Step {
 public:
  explicit ConvBlock(const schema::ConvBlock& operation)
      : activation_(checked_activation(operation.activation())),
        depthwise_(*operation.depthwise()) {
    require(operation.depthwise()->algorithm() == schema::ConvAlgorithm::Depthwise &&
                operation.depthwise()->layout() == schema::WeightLayout::Panels16,
            "a ConvBlock must end in a packed depthwise Conv");
  }

  void bind(Binder& binder) override {
    x_ = binder.read(operands::kX);
    depthwise_.bind(binder, x_);
    const ConvAxis& d = depthwise_.geometry().d();
    require(d.taps == 1 && d.padding == 0 && d.x_extent == 1 && d.y_extent == 1,
            "a ConvBlock's images must have one plane");
    const Tensor weights = binder.read(operands::conv_block::kPointwiseWeights);
    const Tensor bias = binder.optional_read(operands::conv_block::kPointwiseBias);
    require(weights.rank == 1 && (!bias || bias.rank == 1), "packed weights must have one axis");
    weights_.bind(binder, weights, kConvArguments, 1, depth(), channels());
    if (bias) require_panels(bias, 1, 1, channels());
    bias_ = bias.address;
    flops_ =
        checked_add(depthwise_.flops(), checked_mul(x_.elements(), checked_mul(channels(), 2)));
    if (depthwise_.y().elements() == 0) return;

    choose_ring();
    choose_split(binder.threads());
    const int64_t ring_pixels = checked_mul(ring_rows_, width());
    ring_bytes_ = checked_mul(checked_mul(ring_pixels, slab_ + kLeastSlab), sizeof(float));
    const int64_t pointers = checked_add(ring_pixels, checked_mul(patch_rows_, h().taps));
    binder.need_scratch(checked_add(checked_add(weights_.scratch_bytes(), ring_bytes_),
                                    checked_mul(pointers, sizeof(float*))));
  }

  void run(const Frame& frame) override {
    frame.parallel_for(row_split_.tasks * column_split_.tasks(), [&](int64_t task, int thread) {
      run_task(frame, task / column_split_.tasks(), task % column_split_.tasks(),
               scratch(frame, thread));
    });
  }

  std::string describe() const override {
    return "1x1, " + depthwise_.geometry().describe() + " depthwise" + weights_.describe();
  }
  int64_t flops() const override { return flops_; }

 private:
  struct Scratch {
    float* widened;
    float* ring;
    /// The pixels of the first rows of x, as `nnp_product.a`.
    const float** pixels;
    const float** lines;
  };

  const ConvAxis& h() const { return depthwise_.geometry().h(); }
  int64_t width() const { return x_.extent[3]; }
  int64_t depth() const { return x_.extent[4]; }
  int64_t channels() const { return depthwise_.channels(); }
  /// The rows of x from the first to the last under the windows of `rows` rows of y.
  int64_t rows_under(int64_t rows) const {
    return (rows - 1) * h().stride + (h().taps - 1) * h().dilation + 1;
  }

  void choose_ring() {
    const Tensor& y = depthwise_.y();
    const bool small = x_.elements() / y.extent[0] <= kSmallImages - y.elements() / y.extent[0];
    const RingSize ring = small ? kNarrowRing : kWideRing;
    slab_ = std::min(ring.slab, divide_up(channels(), NNP_PANEL_WIDTH) * NNP_PANEL_WIDTH);
    const int64_t room = ring.floats / slab_ / std::max<int64_t>(width(), 1);
    patch_rows_ = std::clamp<int64_t>((room - rows_under(1)) / h().stride + 1, 1, h().y_extent);
    if (h().x_extent <= room) patch_rows_ = h().y_extent;
    patch_rows_ = divide_up(h().y_extent, divide_up(h().y_extent, patch_rows_));
    ring_rows_ = std::min(rows_under(patch_rows_), h().x_extent);
  }

  void choose_split(int threads) {
    const int64_t images = x_.extent[0];
    const int64_t rows = images * h().y_extent;
    const int64_t panels = std::max<int64_t>((channels() + kLeastSlab) / NNP_PANEL_WIDTH, 1);
    const double ns = kBlockMultiplyNs * x_.elements() * channels() +
                      depthwise_.pixel_ns() * rows * depthwise_.y().extent[3];
    const int64_t shared = std::max<int64_t>(rows_under(1) - h().stride, 0);
    const auto bands = [&](int64_t rows_per_shared_row) {
      const int64_t least = std::max<int64_t>(shared * rows_per_shared_row, 1);
      return images * std::max<int64_t>(h().x_extent / least, 1);
    };
    row_split_ = Split(rows, 0, 1);
    column_split_ = ColumnSplit(channels(), panels, 0, 1);
    // Panels share no work, but a band finds its rows in the cache of the thread that wrote them.
    const bool many_panels = panels >= kFewPanelsPerThread * threads;
    if (panels >= threads && bands(many_panels ? kBandRows : kShortBandRows) < threads) {
      column_split_ = ColumnSplit(channels(), panels, ns, threads);
      return;
    }
    row_split_ = Split(rows, ns / rows, threads);
    const int64_t rounds = std::max<int64_t>(bands(kSpareBandRows) / threads, 1);
    row_split_.tasks = std::min(row_split_.tasks, rounds * threads);
  }

  Scratch scratch(const Frame& frame, int thread) const {
    std::byte* ring = frame.scratch(thread) + weights_.scratch_bytes();
    auto* pixels = reinterpret_cast<const float**>(ring + ring_bytes_);
    return {frame.scratch<float>(thread), reinterpret_cast<float*>(ring), pixels,
            pixels + ring_rows_ * width()};
  }

  void run_task(const Frame& frame, int64_t band, int64_t part, const Scratch& scratch) const {
    const float** pixel = scratch.pixels;
    for (int64_t row = 0; row < ring_rows_; ++row) {
      const float* x = frame.at<float>(x_.address) + row * x_.stride[2];
      for (int64_t at = 0; at < width(); ++at) *pixel++ = x + at * x_.stride[3];
    }
    Patch patch{.top = {.pixels = depthwise_.y().extent[3]}};
    for (int64_t row = row_split_.begin(band); row < row_split_.end(band); row += patch.rows) {
      patch.top.n = row / h().y_extent;
      patch.top.h = row % h().y_extent;
      patch.rows = std::min(row_split_.end(band) - row, h().y_extent - patch.top.h);
      const int64_t end = column_split_.end(part);
      for (int64_t first = column_split_.begin(part); first < end; first += patch.channels) {
        patch.first_channel = first;
        patch.channels = end - first < slab_ + kLeastSlab ? end - first : slab_;
        run_slab(frame, patch, scratch);
      }
    }
  }

  /// Rolls the ring down a slab of one image. Row r of x has place r % ring_rows_ in it.
  void run_slab(const Frame& frame, const Patch& slab, const Scratch& scratch) const {
    const int64_t pitch = nnp_padded_columns(slab.channels);
    const auto place = [&](int64_t row) {
      return scratch.ring + row % ring_rows_ * width() * pitch;
    };
    const int64_t bottom = slab.top.h + slab.rows;
    int64_t next = 0;
    for (Patch patch = slab; patch.top.h < bottom; patch.top.h += patch_rows_) {
      patch.rows = std::min(patch_rows_, bottom - patch.top.h);
      const int64_t first = h().input(patch.top.h, 0);
      const int64_t end = std::min(first + rows_under(patch.rows), h().x_extent);
      for (next = std::max(next, first); next < end;) {
        const int64_t rows = std::min(end - next, ring_rows_ - next % ring_rows_);
        expand(frame, slab, next, rows, scratch, place(next));
        next += rows;
      }
      const float** line = scratch.lines;
      for (int64_t row = patch.top.h; row < patch.top.h + patch.rows; ++row) {
        for (int64_t tap = 0; tap < h().taps; ++tap) {
          const int64_t input = h().input(row, tap);
          *line++ = h().inside(input) ? place(input) : nullptr;
        }
      }
      depthwise_.run(frame, patch, scratch.lines, pitch);
    }
  }

  /// The pointwise convolution of some rows. It computes the padding of the last panel too, which
  /// is faster than to leave it out.
  void expand(const Frame& frame, const Patch& slab, int64_t first_row, int64_t rows,
              const Scratch& scratch, float* y) const {
    const int64_t columns = nnp_padded_columns(slab.channels);
    const bool fused = nnp_is_fused(activation_.function);
    nnp_product product{
        .rows = rows * width(),
        .columns = columns,
        .runs = depth() > 0 ? 1 : 0,
        .run_length = depth(),
        .a = scratch.pixels,
        .a_offset = slab.top.n * x_.stride[0] + first_row * x_.stride[2],
        .epilogue = {.bias = bias_ ? frame.at<float>(bias_) + slab.first_channel : nullptr,
                     .activation = fused ? activation_ : nnp_activation{NNP_Identity},
                     .y = y,
                     .y_stride = columns}};
    weights_.multiply(frame, product, {.column = slab.first_channel}, scratch.widened);
    if (!fused) frame.kernels->map->activate(&activation_, y, y, 1, product.rows * columns, 0, 0);
  }

  nnp_activation activation_;
  DepthwiseLayer depthwise_;
  Tensor x_;
  PackedWeights weights_;
  Address bias_;
  int64_t flops_ = 0;

  /// The channels of each slab but a task's last.
  int64_t slab_ = 0;
  /// The rows of y that each turn computes, and those of x that the ring holds for them.
  int64_t patch_rows_ = 0;
  int64_t ring_rows_ = 0;
  int64_t ring_bytes_ = 0;
  /// Of the rows of all images.
  Split row_split_;
  ColumnSplit column_split_;
};

void check_enums(const schema::ConvBlock& operation, const Vocabulary& vocabulary) {
  vocabulary.check(operation.activation());
  check_conv_enums(*operation.depthwise(), vocabulary);
}

}  // namespace

template <>
Contract<schema::ConvBlock> contract() {
  return {construct<ConvBlock>, check_enums, bounded_by_memory};
}

}  // namespace nnplay::player
