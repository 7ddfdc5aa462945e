// Winograd convolution: fewer multiplications, on weights that the converter has transformed.
//
// y is cut into tiles, and the tiles into blocks. The *input transform* turns a block's inputs into
// one matrix of tiles x channels for each point. Then, one slab of output channels at a time, each
// point's matrix is multiplied by its weights, and the *output transform* makes y of the sums.
//
// In a volume, the tiles of a block follow each other along d. So a plane is transformed once for
// all the tiles whose window holds it, and a tile's row of the product is several such planes.
//
// A task is one slab of one block, and a thread transforms a block's inputs when it first meets it.
// Threads take runs of tasks, so they share out a large image by blocks and a small one by slabs,
// each reading only its own weights, and they never wait for each other.
//
// If the step is guarded, the input transform also measures each tile. The guard then names the
// outputs that would be wrong, and the output transform puts them right.
#include <algorithm>
#include <new>
#include <numeric>

#include "kernels/product.h"
#include "schema/panels.h"
#include "schema/winograd.h"
#include "src/steps/conv/winograd_fallback.h"
#include "src/steps/conv/winograd_guard.h"
#include "src/steps/loops.h"
#include "src/steps/product/layer_output.h"

namespace nnplay::player {
namespace {

using winograd::kMostPoints;
using winograd::kSlabColumns;

/// The channels that are transformed at once, of one tile or of several narrow ones: enough to hide
/// the cost of starting a pass, and few enough to stay in L1 between the two.
constexpr int64_t kPassChannels = 64;
static_assert(kPassChannels >= kSlabColumns);
/// The floats of a block's transformed inputs that suit L2.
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

class WinogradConv final : public BandLayer {
 public:
  explicit WinogradConv(const schema::Conv& operation)
      : layer_(operation),
        output_(operation.activation()),
        guarded_(operation.guarded()),
        guard_(layer_),
        fallback_(layer_),
        points_(layer_.points()) {
    require(operation.groups() == 1 && layer_.geometry.d().taps <= winograd::kMostPlanes &&
                layer_.geometry.d().dilation == 1,
            "a Winograd convolution must have one group, and a few adjacent taps along d");
  }

  void bind(Binder& binder) override {
    const Tensor x = binder.read(operands::kX);
    const Tensor weights = binder.read(operands::layer::kWeights);
    output_.bind(binder, 1);
    const Tensor& y = output_.y();
    layer_.geometry.bind(binder, x, y);
    layer_.channels = x.extent[4];
    layer_.columns = y.extent[4];
    require(layer_.channels > 0, "a Winograd convolution must have channels");
    layer_.depth = checked_mul(layer_.channels, layer_.geometry.d().taps);
    require(weights.rank == 1, "a Conv's weights must have one axis");
    require_panels(weights, points_, layer_.depth, layer_.columns);
    direct_tiles_ = 0;
    flops_ = checked_mul(y.elements(), checked_mul(layer_.channels, 2 * layer_.geometry.taps()));
    if (y.elements() == 0) return;

    layer_.x = x.address;
    layer_.x_batch_stride = x.stride[0];
    layer_.weights = weights.address;
    layer_.h.tiles = divide_up(y.extent[2], layer_.h.outputs);
    layer_.w.tiles = divide_up(y.extent[3], layer_.w.outputs);
    tiles_ = y.extent[0] * layer_.h.tiles * layer_.w.tiles * y.extent[1];
    slabs_ = divide_up(layer_.columns, kSlabColumns);
    threads_ = flops_ < kFlopsWorthAThread ? 1 : binder.threads();
    prefetches_ = std::max(x.elements(), y.elements()) > kCachedFloats;
    choose_blocks();
    int64_t scratch = unfinished_start();
    if (guarded_) {
      guard_.bind(binder);
      scratch = checked_add(fallback_start(), fallback_.bind(binder));
    }
    binder.need_scratch(checked_mul(scratch, int64_t{sizeof(float)}));
    binder.need_shared_scratch(binder.threads() * int64_t{sizeof(Held)});
  }

  void run(const Frame& frame) override {
    Held* held = reinterpret_cast<Held*>(frame.shared_scratch);
    for (int thread = 0; thread < threads_; ++thread) {
      held[thread].first = -1;
      held[thread].direct_tiles = 0;
    }
    const auto run_task = [&](int64_t task, int thread) {
      const int64_t first = task / slabs_ * block_tiles_;
      const int64_t count = std::min(block_tiles_, tiles_ - first);
      run_slab(frame, first, count, task % slabs_, held[thread], thread);
    };
    const int64_t tasks = divide_up(tiles_, block_tiles_) * slabs_;
    if (threads_ > 1) {
      frame.parallel_for(tasks, run_task);
    } else {
      for (int64_t task = 0; task < tasks; ++task) run_task(task, 0);
    }
    direct_tiles_ = 0;
    for (int thread = 0; thread < threads_; ++thread) direct_tiles_ += held[thread].direct_tiles;
  }

  BandTraits traits() const override {
    BandTraits traits = layer_.geometry.band_traits();
    traits.row_multiple = layer_.h.outputs;
    traits.splits_channels = false;
    return traits;
  }

  void compute(const Frame& frame, const Band& band) const override {
    const auto tiles_above = [&](int64_t row) {
      return (band.image * layer_.h.tiles + divide_up(row, layer_.h.outputs)) * layer_.w.tiles;
    };
    Held& held = *new (frame.shared_scratch) Held{.first = -1};
    const int64_t end = tiles_above(band.rows.end);
    for (int64_t first = tiles_above(band.rows.begin); first < end; first += block_tiles_) {
      for (int64_t slab = 0; slab < slabs_; ++slab) {
        run_slab(frame, first, std::min(block_tiles_, end - first), slab, held, 0);
      }
    }
  }

  std::string describe() const override {
    std::string text = layer_.geometry.describe() + " winograd " +
                       std::to_string(layer_.h.outputs) + "x" + std::to_string(layer_.w.outputs);
    if (guarded_) {
      text +=
          " (" + std::to_string(direct_tiles_) + " of " + std::to_string(tiles_) + " tiles direct)";
    }
    return text;
  }
  /// Those of the direct algorithm, so that rates compare.
  int64_t flops() const override { return flops_; }

 private:
  /// The block whose transformed inputs are in a thread's scratch, by its first tile.
  struct alignas(64) Held {
    int64_t first;
    /// Among the tasks of the first slab that the thread has run.
    int64_t direct_tiles;
    /// If the step is guarded, for each tile.
    std::array<TileVerdict, kMostBlockTiles> verdicts;
  };
  /// For each input of a block.
  using Magnitudes = std::array<float, kMostBlockTiles * winograd::kMostPlanes>;

  // A thread's scratch holds zeros, half-transformed tiles, the transformed inputs and the sums;
  // and if the step is guarded, a tile that awaits its epilogue, and the fallback's own.
  static constexpr int64_t kHalfStart = kPassChannels;
  static constexpr int64_t kHalfStride = kPassChannels + kLineFloats;
  static constexpr int64_t kUnfinishedLine = winograd::kMostOutputs * kSlabColumns;
  int64_t inputs_start() const { return kHalfStart + points_ * kHalfStride; }
  int64_t sums_start() const { return inputs_start() + points_ * inputs_stride_; }
  int64_t unfinished_start() const { return sums_start() + points_ * sums_stride_; }
  int64_t fallback_start() const {
    return unfinished_start() + winograd::kMostOutputs * kUnfinishedLine;
  }

  void run_slab(const Frame& frame, int64_t first, int64_t count, int64_t slab, Held& held,
                int thread) const {
    float* scratch = frame.scratch<float>(thread);
    if (held.first != first) {
      Magnitudes magnitudes;
      transform_inputs(frame, first, count, scratch, magnitudes);
      if (guarded_) judge(frame, first, count, magnitudes, held);
      held.first = first;
    }
    multiply(frame, first, count, slab * kSlabColumns, scratch);
    transform_outputs(frame, first, count, slab * kSlabColumns, scratch, held);
  }

  void choose_blocks() {
    constexpr int64_t kTileRows = 6;
    const int64_t most =
        std::clamp(kBlockFloats / (points_ * layer_.channels) / kTileRows * kTileRows,
                   kLeastBlockTiles, kMostBlockTiles);
    int64_t blocks = divide_up(tiles_, most);
    if (blocks >= threads_ || points_ * layer_.depth * layer_.columns <= kSharedWeights) {
      blocks = divide_up(blocks, threads_) * threads_;
    } else {
      blocks = std::max(blocks, divide_up(threads_, slabs_));
    }
    block_tiles_ = divide_up(tiles_, blocks);
    // The most inputs are those of a block that starts in the last plane.
    const int64_t inputs = inputs_of(layer_.geometry.d().y_extent - 1, block_tiles_);
    checked_mul(nnp_padded_columns(layer_.channels), 2 * points_ * inputs);
    inputs_stride_ = point_stride(inputs * nnp_padded_columns(layer_.channels));
    sums_stride_ = point_stride(block_tiles_ * kSlabColumns);
  }

  /// Calls `visit(i, corner)` for `count` tiles from `first` on.
  template <class Visit>
  void for_each_tile(int64_t first, int64_t count, const Visit& visit) const {
    const int64_t planes = layer_.geometry.d().y_extent;
    const int64_t stack = first / planes;
    const int64_t row = stack / layer_.w.tiles;
    Corner at{row / layer_.h.tiles, first % planes, row % layer_.h.tiles * layer_.h.outputs,
              stack % layer_.w.tiles * layer_.w.outputs};
    for (int64_t i = 0; i < count; ++i) {
      visit(i, at);
      if (++at.d < planes) continue;
      at.d = 0;
      at.w += layer_.w.outputs;
      if (at.w < layer_.geometry.w().y_extent) continue;
      at.w = 0;
      at.h += layer_.h.outputs;
      if (at.h < layer_.geometry.h().y_extent) continue;
      at.h = 0;
      ++at.n;
    }
  }

  /// The planes of x that tile `i` of a block reads, and the one before it did not.
  int64_t new_planes(int64_t i, const Corner& at) const {
    const ConvAxis& d = layer_.geometry.d();
    return i == 0 || at.d == 0 ? d.taps : std::min(d.stride, d.taps);
  }

  /// The sum of that over a block.
  int64_t inputs_of(int64_t first, int64_t count) const {
    const ConvAxis& d = layer_.geometry.d();
    const int64_t stacks = divide_up(first % d.y_extent + count, d.y_extent);
    return stacks * d.taps + (count - stacks) * std::min(d.stride, d.taps);
  }

  /// Calls `visit(i, corner)` for each of those.
  template <class Visit>
  void for_each_input(int64_t first, int64_t count, const Visit& visit) const {
    const ConvAxis& d = layer_.geometry.d();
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
    const ConvAxis h = layer_.geometry.h();
    const ConvAxis w = layer_.geometry.w();
    const int64_t top = h.input(at.h, 0);
    const int64_t left = w.input(at.w, 0);
    const int64_t height = layer_.h.inputs();
    const int64_t end_column = std::min<int64_t>(layer_.w.inputs(), w.x_extent - left);
    const int64_t end_row = std::min(height, h.x_extent - top);
    const int64_t corner = x_offset(at);
    pixels.fill(zeros);
    if (!layer_.geometry.d().inside(at.d)) return;
    for (int64_t column = std::max<int64_t>(-left, 0); column < end_column; ++column) {
      for (int64_t row = std::max<int64_t>(-top, 0); row < end_row; ++row) {
        pixels[column * height + row] = x + (corner + column * w.x_stride + row * h.x_stride);
      }
    }
  }

  bool is_interior(const Corner& at) const {
    const ConvAxis& h = layer_.geometry.h();
    const ConvAxis& w = layer_.geometry.w();
    return layer_.geometry.d().inside(at.d) && h.input(at.h, 0) >= 0 &&
           h.input(at.h, layer_.h.inputs()) <= h.x_extent && w.input(at.w, 0) >= 0 &&
           w.input(at.w, layer_.w.inputs()) <= w.x_extent;
  }

  /// Where a tile's inputs start, be that inside x or not.
  int64_t x_offset(const Corner& at) const {
    const ConvAxis& h = layer_.geometry.h();
    const ConvAxis& w = layer_.geometry.w();
    return at.n * layer_.x_batch_stride + at.d * layer_.geometry.d().x_stride +
           h.input(at.h, 0) * h.x_stride + w.input(at.w, 0) * w.x_stride;
  }

  static int64_t offset_in(const Tensor& image, const Corner& at) {
    return at.n * image.stride[0] + at.d * image.stride[1] + at.h * image.stride[2] +
           at.w * image.stride[3];
  }

  void transform_inputs(const Frame& frame, int64_t first, int64_t count, float* scratch,
                        Magnitudes& magnitudes) const {
    const float* x = frame.at<float>(layer_.x);
    const int64_t padded = nnp_padded_columns(layer_.channels);
    float* half = scratch + kHalfStart;
    std::fill_n(scratch, kPassChannels, 0.0F);
    Pixels interior;
    Pixels border;
    Pixels halves;
    point(interior, x, layer_.w.inputs(), layer_.geometry.w().x_stride, layer_.h.inputs(),
          layer_.geometry.h().x_stride);
    point(halves, half, layer_.h.points(), layer_.w.inputs() * kHalfStride, layer_.w.inputs(),
          kHalfStride);
    nnp_winograd_pass down{.matrix = layer_.h.input_transform(),
                           .lines = layer_.w.inputs(),
                           .results = layer_.h.points(),
                           .epilogue = {.y_stride = layer_.w.inputs() * kHalfStride},
                           .y_line_stride = kHalfStride};
    nnp_winograd_pass across{
        .matrix = layer_.w.input_transform(),
        .lines = layer_.h.points(),
        .results = layer_.w.points(),
        .x = halves.data(),
        .epilogue = {.y = scratch + inputs_start(), .y_stride = inputs_stride_},
        .y_line_stride = layer_.w.points() * inputs_stride_};
    const int64_t inputs = inputs_of(first, count);
    for_each_input(first, count, [&](int64_t input, const Corner& at) {
      const bool inside = is_interior(at);
      magnitudes[input] = 0;
      if (guarded_) down.magnitude = &magnitudes[input];
      for (int64_t channel = 0; channel < layer_.channels; channel += kPassChannels) {
        if (!inside) point_at_inputs(border, x + channel, at, scratch);
        down.x = inside ? interior.data() : border.data();
        down.x_offset = inside ? x_offset(at) + channel : 0;
        down.channels = std::min(kPassChannels, layer_.channels - channel);
        down.epilogue.y = half + across.channels;
        frame.kernels->product->input_transform(&down);
        across.channels += nnp_padded_columns(down.channels);
        if (across.channels + padded <= kPassChannels && input + 1 < inputs) continue;
        frame.kernels->product->input_transform(&across);
        across.epilogue.y += across.channels;
        across.channels = 0;
      }
    });
  }

  void judge(const Frame& frame, int64_t first, int64_t count, const Magnitudes& magnitudes,
             Held& held) const {
    const float* end = magnitudes.data();
    for_each_tile(first, count, [&](int64_t tile, const Corner& at) {
      end += new_planes(tile, at);
      const float magnitude =
          std::accumulate(end - layer_.geometry.d().taps, end, 0.0F, nnp_larger_magnitude);
      held.verdicts[tile] = guard_.judge(frame, at, magnitude);
    });
  }

  /// Prefetches what a tile is about to write, and its share of what the next block will read.
  void prefetch_for(const Frame& frame, int64_t tile, int64_t column) const {
    const int64_t columns = std::min(kSlabColumns, layer_.columns - column);
    for_each_tile(tile, 1, [&](int64_t, const Corner& at) {
      for (const Tensor* image : {&output_.y(), &output_.residual()}) {
        if (!*image) continue;
        const float* start = frame.at<float>(image->address) + offset_in(*image, at) + column;
        for (int64_t row = 0; row < layer_.h.outputs; ++row) {
          prefetch(start + row * image->stride[2], layer_.w.outputs, image->stride[3], columns);
        }
      }
    });
    if (tile + block_tiles_ >= tiles_) return;
    for_each_tile(tile + block_tiles_, 1, [&](int64_t, Corner at) {
      at.d = layer_.geometry.d().input(at.d, layer_.geometry.d().taps / 2);
      const float* start = frame.at<float>(layer_.x) + x_offset(at);
      for (int64_t row = column / kSlabColumns; row < layer_.h.inputs(); row += slabs_) {
        prefetch(start + row * layer_.geometry.h().x_stride,
                 int64_t{layer_.w.outputs} * layer_.w.stride, layer_.geometry.w().x_stride,
                 layer_.channels);
      }
    });
  }

  void multiply(const Frame& frame, int64_t first, int64_t count, int64_t column,
                float* scratch) const {
    const int64_t padded = nnp_padded_columns(layer_.channels);
    const int64_t taps = layer_.geometry.d().taps;
    // The planes under a window make one run, unless there is padding between them.
    const int64_t runs = padded == layer_.channels ? 1 : taps;
    std::array<const float*, kMostBlockTiles * winograd::kMostPlanes> rows;
    const float* end = scratch + inputs_start();
    for_each_tile(first, count, [&](int64_t tile, const Corner& at) {
      end += new_planes(tile, at) * padded;
      for (int64_t run = 0; run < runs; ++run)
        rows[run * count + tile] = end - (taps - run) * padded;
    });
    const int64_t columns = nnp_padded_columns(std::min(kSlabColumns, layer_.columns - column));
    const float* weights = frame.at<float>(layer_.weights) + column * points_ * layer_.depth;
    // Prefetches go between the products a few at a time, so that they never fill the queue.
    const int64_t parts = prefetches_ ? count : 1;
    for (int64_t part = 0, point = 0; part < parts; ++part) {
      if (prefetches_) prefetch_for(frame, first + part, column);
      const nnp_product product{
          .rows = count,
          .columns = columns,
          .runs = runs,
          .run_length = layer_.depth / runs,
          .a = rows.data(),
          .a_offset = point * inputs_stride_,
          .b = weights + point * layer_.depth * columns,
          .epilogue = {.y = scratch + sums_start() + point * sums_stride_, .y_stride = columns}};
      const nnp_product_series series{points_ * (part + 1) / parts - point, inputs_stride_,
                                      sums_stride_};
      frame.kernels->product->multiply_series(&product, &series);
      point += series.count;
    }
  }

  void transform_outputs(const Frame& frame, int64_t first, int64_t count, int64_t column,
                         float* scratch, Held& held) const {
    const Tensor& y = output_.y();
    const Tensor& residual = output_.residual();
    const int64_t columns = std::min(kSlabColumns, layer_.columns - column);
    const int64_t padded = nnp_padded_columns(columns);
    float* half = scratch + kHalfStart;
    Pixels sums;
    Pixels halves;
    point(sums, scratch + sums_start(), layer_.w.points(), sums_stride_, layer_.h.points(),
          layer_.w.points() * sums_stride_);
    point(halves, half, layer_.h.outputs, layer_.w.points() * kHalfStride, layer_.w.points(),
          kHalfStride);
    nnp_winograd_pass down{.matrix = layer_.h.output_transform(),
                           .lines = layer_.w.points(),
                           .results = layer_.h.outputs,
                           .x = sums.data(),
                           .epilogue = {.y = half, .y_stride = layer_.w.points() * kHalfStride},
                           .y_line_stride = kHalfStride};
    nnp_winograd_pass across{.matrix = layer_.w.output_transform(),
                             .channels = columns,
                             .x = halves.data(),
                             .residual_line_stride = residual.stride[2],
                             .y_line_stride = y.stride[2]};
    bool has_filters = false;
    for_each_tile(first, count, [&](int64_t tile, const Corner& at) {
      if (across.x_offset == down.channels) {
        down.x_offset = tile * padded;
        down.channels = std::min(kPassChannels / padded, count - tile) * padded;
        frame.kernels->product->output_transform(&down);
        across.x_offset = 0;
      }
      across.lines = layer_.height(at);
      across.results = layer_.width(at);
      across.epilogue = output_.epilogue(
          frame, {offset_in(residual, at), residual.stride[3], offset_in(y, at), y.stride[3]}, 0,
          column);
      const TileVerdict verdict = guarded_ ? held.verdicts[tile] : TileVerdict{};
      if (verdict.direct_lines != 0) {
        if (!has_filters) fallback_.recover_filters(frame, column, scratch + fallback_start());
        has_filters = true;
        held.direct_tiles += column == 0 ? 1 : 0;
      }
      if (verdict.is_fast()) {
        frame.kernels->product->output_transform(&across);
      } else {
        transform_and_correct(frame, at, verdict, across, scratch);
      }
      across.x_offset += padded;
      for (int64_t line = 0; line < across.lines; ++line, across.epilogue.y += y.stride[2]) {
        output_.finish(frame, across.epilogue, across.results, columns);
      }
    });
  }

  /// Does what `across` asks for, but for the outputs that the verdict names. The residual may be y
  /// itself, so no output is written twice.
  void transform_and_correct(const Frame& frame, const Corner& at, const TileVerdict& verdict,
                             const nnp_winograd_pass& across, float* scratch) const {
    float* unfinished = scratch + unfinished_start();
    nnp_winograd_pass bare = across;
    bare.channels = nnp_padded_columns(across.channels);
    bare.epilogue = {.y = unfinished, .y_stride = kSlabColumns};
    bare.y_line_stride = kUnfinishedLine;
    frame.kernels->product->output_transform(&bare);

    // The first form changes nothing, which leaves the epilogue.
    static constexpr float kOne = 1;
    Pixels sums;
    nnp_winograd_pass finish{.matrix = {.form = 0, .columns = 1, .elements = &kOne},
                             .lines = across.results,
                             .results = 1,
                             .channels = across.channels,
                             .x = sums.data(),
                             .epilogue = across.epilogue,
                             .residual_line_stride = across.epilogue.residual_stride,
                             .y_line_stride = across.epilogue.y_stride};
    for (int line = 0; line < across.lines; ++line, unfinished += kUnfinishedLine) {
      nnp_epilogue& epilogue = finish.epilogue;
      epilogue.y = across.epilogue.y + line * across.y_line_stride;
      if (epilogue.residual != nullptr) {
        epilogue.residual = across.epilogue.residual + line * across.residual_line_stride;
      }
      if (verdict.is_direct(line)) {
        fallback_.compute_line(frame, at, line, across.channels, epilogue,
                               scratch + fallback_start());
        continue;
      }
      for (int pixel = 0; pixel < across.results; ++pixel) {
        const bool zero = (verdict.zero_sums & TileVerdict::bit(line, pixel)) != 0;
        sums[pixel] = zero ? scratch : unfinished + pixel * kSlabColumns;
      }
      frame.kernels->product->output_transform(&finish);
    }
  }

  WinogradLayer layer_;
  LayerOutput output_;
  bool guarded_;
  WinogradGuard guard_;
  WinogradFallback fallback_;
  int64_t points_;

  int64_t flops_ = 0;
  int64_t tiles_ = 0;
  /// Those with a line that the last run computed directly.
  int64_t direct_tiles_ = 0;
  int64_t slabs_ = 0;
  int64_t block_tiles_ = 0;
  int threads_ = 1;
  bool prefetches_ = false;
  /// The floats from one point's matrix to the next.
  int64_t inputs_stride_ = 0;
  int64_t sums_stride_ = 0;
};

}  // namespace

std::unique_ptr<BandLayer> make_winograd_conv(const schema::Conv& operation) {
  return std::make_unique<WinogradConv>(operation);
}

}  // namespace nnplay::player
