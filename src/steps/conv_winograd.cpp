// Winograd convolution: fewer multiplications, on weights that the converter has transformed.
//
// y is cut into tiles, and the tiles into blocks. The inputs of a block are *spread* into one
// matrix of tiles x channels for each point. Then, one slab of output channels at a time, each
// point's matrix is multiplied by its weights, and the sums are *gathered* into y.
//
// In a volume, the tiles of a block follow each other along d. So a plane's inputs are spread once
// for all the tiles whose window holds them, and a tile's row of the product is several of those.
//
// A task is one slab of one block, and a thread spreads a block when it first meets it. Threads
// take runs of tasks, so they share out a large image by blocks and a small one by slabs, each
// reading only its own weights, and they never wait for each other.
#include <algorithm>

#include "kernels/product.h"
#include "schema/panels.h"
#include "schema/winograd.h"
#include "src/steps/conv.h"
#include "src/steps/layer_output.h"
#include "src/steps/loops.h"

namespace nnplay::player {
namespace {

using winograd::kMostPoints;
using winograd::kSlabColumns;

/// The channels that are transformed at once, of one tile or of several narrow ones: enough to hide
/// the cost of starting a pass, and few enough to stay in L1 between the two.
constexpr int64_t kPassChannels = 64;
static_assert(kPassChannels >= kSlabColumns);
/// The floats of a block's spread inputs that suit L2.
constexpr int64_t kBlockFloats = int64_t{56} * 1024;
/// With fewer tiles in a block, its weights would be used up faster than memory delivers them.
constexpr int64_t kLeastBlockTiles = 30;
constexpr int64_t kMostBlockTiles = 48;
/// A layer with less arithmetic takes under 10 us, and stays on one thread.
constexpr int64_t kFlopsWorthAThread = 1'500'000;
/// Each core can afford to read all of so few weights, and then keeps to its own part of the image.
constexpr int64_t kSharedWeights = int64_t{64} * 1024;
/// A larger image is likely to come from memory, and is worth prefetching.
constexpr int64_t kCachedFloats = int64_t{1024} * 1024;
constexpr int64_t kLineFloats = 16;

/// The floats from one point's matrix to the next: with a line to spare for the kernels, and an odd
/// number of lines, so that the points fall in different sets of the cache.
constexpr int64_t point_stride(int64_t floats) {
  return ((divide_up(floats, kLineFloats) + 1) | 1) * kLineFloats;
}

/// Asks for the lines of `pixels`, `stride` apart, to be brought into L2.
void prefetch(const float* start, int64_t pixels, int64_t stride, int64_t channels) {
  for (int64_t pixel = 0; pixel < pixels; ++pixel, start += stride) {
    for (int64_t i = 0; i < channels; i += kLineFloats) __builtin_prefetch(start + i, 0, 2);
  }
}

/// The form along h or w.
struct TileAxis : winograd::Form {
  TileAxis(int outputs, const ConvAxis& axis)
      : Form{outputs, static_cast<int>(axis.taps), static_cast<int>(axis.stride)},
        index(std::ranges::find(winograd::kForms, Form(*this)) - winograd::kForms.begin()) {
    require(index < std::ssize(winograd::kForms) && axis.dilation == 1,
            "a Winograd tile must be of a known form");
    matrices = winograd::matrices_of<float>(*this);
  }

  nnp_winograd_matrix spread() const { return {index, inputs(), matrices.spread[0], kMostPoints}; }
  nnp_winograd_matrix gather() const { return {index, points(), matrices.gather[0], kMostPoints}; }

  int64_t index;
  winograd::Matrices<float> matrices;
  int64_t tiles = 0;
};

/// Where a tile starts in y. For its inputs, `d` is a plane of x instead.
struct Corner {
  int64_t n;
  int64_t d;
  int64_t h;
  int64_t w;
};

class WinogradConv final : public Step {
 public:
  explicit WinogradConv(const schema::Conv& operation)
      : geometry_(operation),
        output_(operation.activation()),
        h_(operation.tile_height(), geometry_.h()),
        w_(operation.tile_width(), geometry_.w()),
        points_(int64_t{h_.points()} * w_.points()) {
    require(operation.groups() == 1 && geometry_.d().taps <= winograd::kMostPlanes &&
                geometry_.d().dilation == 1,
            "a Winograd convolution must have one group, and a few adjacent taps along d");
  }

  void bind(Binder& binder) override {
    const Tensor x = binder.read(0);
    const Tensor weights = binder.read(1);
    output_.bind(binder, 1);
    const Tensor& y = output_.y();
    geometry_.bind(binder, x, y);
    channels_ = x.extent[4];
    columns_ = y.extent[4];
    require(channels_ > 0, "a Winograd convolution must have channels");
    depth_ = checked_mul(channels_, geometry_.d().taps);
    require(weights.rank == 1, "a Conv's weights must have one axis");
    require_panels(weights, points_, depth_, columns_);
    flops_ = checked_mul(y.elements(), checked_mul(channels_, 2 * geometry_.taps()));
    if (y.elements() == 0) return;

    x_ = x.address;
    x_batch_stride_ = x.stride[0];
    weights_ = weights.address;
    h_.tiles = divide_up(y.extent[2], h_.outputs);
    w_.tiles = divide_up(y.extent[3], w_.outputs);
    tiles_ = y.extent[0] * h_.tiles * w_.tiles * y.extent[1];
    slabs_ = divide_up(columns_, kSlabColumns);
    threads_ = flops_ < kFlopsWorthAThread ? 1 : binder.threads();
    prefetches_ = std::max(x.elements(), y.elements()) > kCachedFloats;
    choose_blocks();
    binder.need_scratch(checked_mul(sums_start() + points_ * sums_stride_, int64_t{sizeof(float)}));
    binder.need_shared_scratch(binder.threads() * int64_t{sizeof(Held)});
  }

  void run(const Frame& frame) override {
    Held* held = reinterpret_cast<Held*>(frame.shared_scratch);
    std::fill_n(held, threads_, Held{});
    const auto run_task = [&](int64_t task, int thread) {
      const int64_t block = task / slabs_;
      const int64_t first = block * block_tiles_;
      const int64_t count = std::min(block_tiles_, tiles_ - first);
      float* scratch = frame.scratch<float>(thread);
      if (held[thread].block != block) spread(frame, first, count, scratch);
      held[thread].block = block;
      multiply(frame, first, count, task % slabs_ * kSlabColumns, scratch);
      gather(frame, first, count, task % slabs_ * kSlabColumns, scratch);
    };
    const int64_t tasks = divide_up(tiles_, block_tiles_) * slabs_;
    if (threads_ > 1) return frame.parallel_for(tasks, run_task);
    for (int64_t task = 0; task < tasks; ++task) run_task(task, 0);
  }

  std::string describe() const override {
    return geometry_.describe() + " winograd " + std::to_string(h_.outputs) + "x" +
           std::to_string(w_.outputs);
  }
  /// Those of the direct algorithm, so that rates compare.
  int64_t flops() const override { return flops_; }

 private:
  /// The block whose spread inputs are in a thread's scratch.
  struct alignas(64) Held {
    int64_t block = -1;
  };

  // A thread's scratch holds zeros, half-transformed tiles, the spread inputs and the sums.
  static constexpr int64_t kHalfStart = kPassChannels;
  static constexpr int64_t kHalfStride = kPassChannels + kLineFloats;
  int64_t spread_start() const { return kHalfStart + points_ * kHalfStride; }
  int64_t sums_start() const { return spread_start() + points_ * spread_stride_; }

  void choose_blocks() {
    constexpr int64_t kTileRows = 6;
    const int64_t most = std::clamp(kBlockFloats / (points_ * channels_) / kTileRows * kTileRows,
                                    kLeastBlockTiles, kMostBlockTiles);
    int64_t blocks = divide_up(tiles_, most);
    if (blocks >= threads_ || points_ * depth_ * columns_ <= kSharedWeights) {
      blocks = divide_up(blocks, threads_) * threads_;
    } else {
      blocks = std::max(blocks, divide_up(threads_, slabs_));
    }
    block_tiles_ = divide_up(tiles_, blocks);
    // The most inputs are those of a block that starts in the last plane.
    const int64_t inputs = inputs_of(geometry_.d().y_extent - 1, block_tiles_);
    checked_mul(nnp_padded_columns(channels_), 2 * points_ * inputs);
    spread_stride_ = point_stride(inputs * nnp_padded_columns(channels_));
    sums_stride_ = point_stride(block_tiles_ * kSlabColumns);
  }

  /// Calls `visit(i, corner)` for `count` tiles from `first` on.
  template <class Visit>
  void for_each_tile(int64_t first, int64_t count, const Visit& visit) const {
    const int64_t planes = geometry_.d().y_extent;
    const int64_t stack = first / planes;
    const int64_t row = stack / w_.tiles;
    Corner at{row / h_.tiles, first % planes, row % h_.tiles * h_.outputs,
              stack % w_.tiles * w_.outputs};
    for (int64_t i = 0; i < count; ++i) {
      visit(i, at);
      if (++at.d < planes) continue;
      at.d = 0;
      at.w += w_.outputs;
      if (at.w < geometry_.w().y_extent) continue;
      at.w = 0;
      at.h += h_.outputs;
      if (at.h < geometry_.h().y_extent) continue;
      at.h = 0;
      ++at.n;
    }
  }

  /// The planes of x that tile `i` of a block reads, and the one before it did not.
  int64_t new_planes(int64_t i, const Corner& at) const {
    const ConvAxis& d = geometry_.d();
    return i == 0 || at.d == 0 ? d.taps : std::min(d.stride, d.taps);
  }

  /// The sum of that over a block.
  int64_t inputs_of(int64_t first, int64_t count) const {
    const ConvAxis& d = geometry_.d();
    const int64_t stacks = divide_up(first % d.y_extent + count, d.y_extent);
    return stacks * d.taps + (count - stacks) * std::min(d.stride, d.taps);
  }

  /// Calls `visit(i, corner)` for each of those.
  template <class Visit>
  void for_each_input(int64_t first, int64_t count, const Visit& visit) const {
    const ConvAxis& d = geometry_.d();
    int64_t input = 0;
    for_each_tile(first, count, [&](int64_t i, const Corner& at) {
      for (int64_t tap = d.taps - new_planes(i, at); tap < d.taps; ++tap) {
        visit(input++, Corner{at.n, d.input(at.d, tap), at.h, at.w});
      }
    });
  }

  using Pixels = std::array<const float*, size_t{kMostPoints} * kMostPoints>;

  /// Points at `lines` of `length` pixels each.
  static void point(Pixels& pixels, const float* start, int64_t lines, int64_t line_stride,
                    int64_t length, int64_t stride) {
    for (int64_t line = 0; line < lines; ++line) {
      for (int64_t i = 0; i < length; ++i) {
        pixels[line * length + i] = start + line * line_stride + i * stride;
      }
    }
  }

  /// Points at the inputs of a tile, column by column.
  void point_at_inputs(Pixels& pixels, const float* x, const Corner& at, const float* zeros) const {
    const ConvAxis h = geometry_.h();
    const ConvAxis w = geometry_.w();
    const int64_t top = h.input(at.h, 0);
    const int64_t left = w.input(at.w, 0);
    const int64_t height = h_.inputs();
    const int64_t end_column = std::min<int64_t>(w_.inputs(), w.x_extent - left);
    const int64_t end_row = std::min(height, h.x_extent - top);
    const int64_t corner = x_offset(at);
    pixels.fill(zeros);
    if (!geometry_.d().inside(at.d)) return;
    for (int64_t column = std::max<int64_t>(-left, 0); column < end_column; ++column) {
      for (int64_t row = std::max<int64_t>(-top, 0); row < end_row; ++row) {
        pixels[column * height + row] = x + (corner + column * w.x_stride + row * h.x_stride);
      }
    }
  }

  bool is_interior(const Corner& at) const {
    const ConvAxis& h = geometry_.h();
    const ConvAxis& w = geometry_.w();
    return geometry_.d().inside(at.d) && h.input(at.h, 0) >= 0 &&
           h.input(at.h, h_.inputs()) <= h.x_extent && w.input(at.w, 0) >= 0 &&
           w.input(at.w, w_.inputs()) <= w.x_extent;
  }

  /// Where a tile's inputs start, be that inside x or not.
  int64_t x_offset(const Corner& at) const {
    const ConvAxis& h = geometry_.h();
    const ConvAxis& w = geometry_.w();
    return at.n * x_batch_stride_ + at.d * geometry_.d().x_stride + h.input(at.h, 0) * h.x_stride +
           w.input(at.w, 0) * w.x_stride;
  }

  static int64_t offset_in(const Tensor& image, const Corner& at) {
    return at.n * image.stride[0] + at.d * image.stride[1] + at.h * image.stride[2] +
           at.w * image.stride[3];
  }

  void spread(const Frame& frame, int64_t first, int64_t count, float* scratch) const {
    const float* x = frame.at<float>(x_);
    const int64_t padded = nnp_padded_columns(channels_);
    float* half = scratch + kHalfStart;
    std::fill_n(scratch, kPassChannels, 0.0F);
    Pixels interior;
    Pixels border;
    Pixels halves;
    point(interior, x, w_.inputs(), geometry_.w().x_stride, h_.inputs(), geometry_.h().x_stride);
    point(halves, half, h_.points(), w_.inputs() * kHalfStride, w_.inputs(), kHalfStride);
    nnp_winograd_pass down{.matrix = h_.spread(),
                           .lines = w_.inputs(),
                           .results = h_.points(),
                           .epilogue = {.y_stride = w_.inputs() * kHalfStride},
                           .y_line_stride = kHalfStride};
    nnp_winograd_pass across{
        .matrix = w_.spread(),
        .lines = h_.points(),
        .results = w_.points(),
        .x = halves.data(),
        .epilogue = {.y = scratch + spread_start(), .y_stride = spread_stride_},
        .y_line_stride = w_.points() * spread_stride_};
    const int64_t inputs = inputs_of(first, count);
    for_each_input(first, count, [&](int64_t input, const Corner& at) {
      const bool inside = is_interior(at);
      for (int64_t channel = 0; channel < channels_; channel += kPassChannels) {
        if (!inside) point_at_inputs(border, x + channel, at, scratch);
        down.x = inside ? interior.data() : border.data();
        down.x_offset = inside ? x_offset(at) + channel : 0;
        down.channels = std::min(kPassChannels, channels_ - channel);
        down.epilogue.y = half + across.channels;
        frame.kernels->product->spread(&down);
        across.channels += nnp_padded_columns(down.channels);
        if (across.channels + padded <= kPassChannels && input + 1 < inputs) continue;
        frame.kernels->product->spread(&across);
        across.epilogue.y += across.channels;
        across.channels = 0;
      }
    });
  }

  /// Prefetches what a tile is about to write, and its share of what the next block will read.
  void prefetch_for(const Frame& frame, int64_t tile, int64_t column) const {
    const int64_t columns = std::min(kSlabColumns, columns_ - column);
    for_each_tile(tile, 1, [&](int64_t, const Corner& at) {
      for (const Tensor* image : {&output_.y(), &output_.residual()}) {
        if (!*image) continue;
        const float* start = frame.at<float>(image->address) + offset_in(*image, at) + column;
        for (int64_t row = 0; row < h_.outputs; ++row) {
          prefetch(start + row * image->stride[2], w_.outputs, image->stride[3], columns);
        }
      }
    });
    if (tile + block_tiles_ >= tiles_) return;
    for_each_tile(tile + block_tiles_, 1, [&](int64_t, Corner at) {
      at.d = geometry_.d().input(at.d, geometry_.d().taps / 2);
      const float* start = frame.at<float>(x_) + x_offset(at);
      for (int64_t row = column / kSlabColumns; row < h_.inputs(); row += slabs_) {
        prefetch(start + row * geometry_.h().x_stride, int64_t{w_.outputs} * w_.stride,
                 geometry_.w().x_stride, channels_);
      }
    });
  }

  void multiply(const Frame& frame, int64_t first, int64_t count, int64_t column,
                float* scratch) const {
    const int64_t padded = nnp_padded_columns(channels_);
    const int64_t taps = geometry_.d().taps;
    // The planes under a window make one run, unless there is padding between them.
    const int64_t runs = padded == channels_ ? 1 : taps;
    std::array<const float*, kMostBlockTiles * winograd::kMostPlanes> rows;
    const float* end = scratch + spread_start();
    for_each_tile(first, count, [&](int64_t tile, const Corner& at) {
      end += new_planes(tile, at) * padded;
      for (int64_t run = 0; run < runs; ++run)
        rows[run * count + tile] = end - (taps - run) * padded;
    });
    const int64_t columns = nnp_padded_columns(std::min(kSlabColumns, columns_ - column));
    const float* weights = frame.at<float>(weights_) + column * points_ * depth_;
    // Prefetches go between the products a few at a time, so that they never fill the queue.
    const int64_t parts = prefetches_ ? count : 1;
    for (int64_t part = 0, point = 0; part < parts; ++part) {
      if (prefetches_) prefetch_for(frame, first + part, column);
      const nnp_product product{
          .rows = count,
          .columns = columns,
          .runs = runs,
          .run_length = depth_ / runs,
          .a = rows.data(),
          .a_offset = point * spread_stride_,
          .b = weights + point * depth_ * columns,
          .epilogue = {.y = scratch + sums_start() + point * sums_stride_, .y_stride = columns}};
      const nnp_product_series series{points_ * (part + 1) / parts - point, spread_stride_,
                                      sums_stride_};
      frame.kernels->product->multiply_series(&product, &series);
      point += series.count;
    }
  }

  void gather(const Frame& frame, int64_t first, int64_t count, int64_t column,
              float* scratch) const {
    const Tensor& y = output_.y();
    const Tensor& residual = output_.residual();
    const int64_t columns = std::min(kSlabColumns, columns_ - column);
    const int64_t padded = nnp_padded_columns(columns);
    float* half = scratch + kHalfStart;
    Pixels sums;
    Pixels halves;
    point(sums, scratch + sums_start(), w_.points(), sums_stride_, h_.points(),
          w_.points() * sums_stride_);
    point(halves, half, h_.outputs, w_.points() * kHalfStride, w_.points(), kHalfStride);
    nnp_winograd_pass down{.matrix = h_.gather(),
                           .lines = w_.points(),
                           .results = h_.outputs,
                           .x = sums.data(),
                           .epilogue = {.y = half, .y_stride = w_.points() * kHalfStride},
                           .y_line_stride = kHalfStride};
    nnp_winograd_pass across{.matrix = w_.gather(),
                             .channels = columns,
                             .x = halves.data(),
                             .residual_line_stride = residual.stride[2],
                             .y_line_stride = y.stride[2]};
    for_each_tile(first, count, [&](int64_t tile, const Corner& at) {
      if (across.x_offset == down.channels) {
        down.x_offset = tile * padded;
        down.channels = std::min(kPassChannels / padded, count - tile) * padded;
        frame.kernels->product->gather(&down);
        across.x_offset = 0;
      }
      across.lines = std::min<int64_t>(h_.outputs, y.extent[2] - at.h);
      across.results = std::min<int64_t>(w_.outputs, y.extent[3] - at.w);
      across.epilogue = output_.epilogue(
          frame, {offset_in(residual, at), residual.stride[3], offset_in(y, at), y.stride[3]}, 0,
          column);
      frame.kernels->product->gather(&across);
      across.x_offset += padded;
      for (int64_t line = 0; line < across.lines; ++line, across.epilogue.y += y.stride[2]) {
        output_.finish(frame, across.epilogue, across.results, columns);
      }
    });
  }

  ConvGeometry geometry_;
  LayerOutput output_;
  TileAxis h_;
  TileAxis w_;
  int64_t points_;

  Address x_;
  Address weights_;
  int64_t x_batch_stride_ = 0;
  int64_t channels_ = 0;
  /// Of each point's product.
  int64_t depth_ = 0;
  int64_t columns_ = 0;
  int64_t flops_ = 0;
  int64_t tiles_ = 0;
  int64_t slabs_ = 0;
  int64_t block_tiles_ = 0;
  int threads_ = 1;
  bool prefetches_ = false;
  /// The floats from one point's matrix to the next.
  int64_t spread_stride_ = 0;
  int64_t sums_stride_ = 0;
};

}  // namespace

std::unique_ptr<Step> make_winograd_conv(const schema::Conv& operation) {
  return std::make_unique<WinogradConv>(operation);
}

}  // namespace nnplay::player
