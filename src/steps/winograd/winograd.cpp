#include "src/steps/winograd/winograd.h"

#include <algorithm>
#include <new>
#include <numeric>
#include <utility>

#include "kernels/product.h"
#include "schema/panels.h"
#include "src/steps/loops.h"
#include "src/steps/winograd/fallback.h"
#include "src/steps/winograd/inputs.h"

namespace nnplay::player {
namespace {

using winograd::kSlabColumns;

static_assert(kPassChannels >= kSlabColumns);
/// The floats of a block's transformed inputs that suit L2.
constexpr int64_t kBlockFloats = int64_t{56} * 1024;
/// With fewer tiles in a block, kept filters would be used up faster than L3 delivers them.
constexpr int64_t kLeastBlockTiles = 30;
/// A layer with less arithmetic takes under 10 us, and stays on one thread.
constexpr int64_t kFlopsWorthAThread = 1'500'000;
/// Each core can afford to make all of so few filters, and then keeps to its own part of the image.
constexpr int64_t kSharedFilters = int64_t{64} * 1024;
/// A larger image is likely to come from memory, and is worth prefetching.
constexpr int64_t kCachedFloats = int64_t{1024} * 1024;
constexpr int64_t kUnfinishedLine = winograd::kMostOutputs * kSlabColumns;

/// The floats from one point's matrix to the next: with a line to spare for the kernels, and an odd
/// number of lines, so that the points fall in different sets of the cache.
constexpr int64_t point_stride(int64_t floats) {
  return ((divide_up(floats, kLineFloats) + 1) | 1) * kLineFloats;
}

/// Asks for the lines of `pixels`, `stride` apart, to be brought into L2.
void prefetch(const float* start, int64_t pixels, int64_t stride, int64_t channels) {
  if (stride == channels) channels *= std::exchange(pixels, 1);
  for (int64_t pixel = 0; pixel < pixels; ++pixel, start += stride) {
    for (int64_t i = 0; i < channels; i += kLineFloats) __builtin_prefetch(start + i, 0, 2);
  }
}

int64_t offset_in(const Tensor& image, const Corner& at) {
  return at.n * image.stride[0] + at.d * image.stride[1] + at.h * image.stride[2] +
         at.w * image.stride[3];
}

/// The form that a step names.
winograd::Form stored_form(int outputs, int piece, const ConvAxis& axis) {
  const winograd::Form form = piece > 0 ? winograd::Form{outputs, piece, 1}
                                        : winograd::Form{outputs, static_cast<int>(axis.taps),
                                                         static_cast<int>(axis.stride)};
  require(std::ranges::count(winograd::kForms, form) == 1,
          "a Winograd tile must be of a known form");
  return form;
}

}  // namespace

[[gnu::cold]] WinogradConv::WinogradConv(const schema::Conv& operation)
    : layer_{.geometry = ConvGeometry(operation)},
      output_(operation.activation()),
      guarded_(operation.algorithm() == schema::ConvAlgorithm::Direct) {
  require(operation.groups() == 1, "a Winograd convolution must have one group");
  if (guarded_ && operation.tile_height() == 0) return;
  const ConvGeometry& geometry = layer_.geometry;
  stored_tile_ = {stored_form(operation.tile_height(), operation.piece_height(), geometry.h()),
                  stored_form(operation.tile_width(), operation.piece_width(), geometry.w())};
  require(winograd::fits(*stored_tile_, geometry.sizes()), "a Winograd tile must fit its window");
  plan_ = {*stored_tile_, Filters::Stored};
}

[[gnu::cold]] void WinogradConv::bind(Binder& binder) {
  const Tensor x = binder.read(operands::kX);
  output_.bind(binder, 1);
  const Tensor& y = output_.y();
  const ConvGeometry& geometry = layer_.geometry;
  layer_.geometry.bind(binder, x, y);
  layer_.h = {plan_.tile.h, geometry.h()};
  layer_.w = {plan_.tile.w, geometry.w()};
  layer_.channels = x.extent[4];
  layer_.columns = y.extent[4];
  require(layer_.channels > 0, "a Winograd convolution must have channels");
  layer_.filters = plan_.filters;
  const auto panels = [&](operands::Read read, int64_t matrices) {
    const Tensor weights = binder.read(read);
    require(weights.rank == 1, "a Conv's weights must have one axis");
    require_panels(weights, matrices, layer_.channels, layer_.columns);
    return weights.address;
  };
  if (guarded_) layer_.weights = panels(operands::layer::kWeights, geometry.taps());
  if (plan_.filters == Filters::Stored) {
    layer_.transformed =
        panels(guarded_ ? operands::layer::kTransformed : operands::layer::kWeights,
               layer_.points() * layer_.segments());
  }
  direct_tiles_ = 0;
  layer_.tiles = 0;
  flops_ = checked_mul(y.elements(), checked_mul(layer_.channels, 2 * geometry.taps()));
  if (y.elements() == 0) return;

  layer_.x = x.address;
  layer_.x_batch_stride = x.stride[0];
  layer_.tiles = y.extent[0] * layer_.h.tiles * layer_.w.tiles * y.extent[1];
  slabs_ = divide_up(layer_.columns, kSlabColumns);
  threads_ = flops_ < kFlopsWorthAThread ? 1 : binder.threads();
  prefetches_ = std::max(x.elements(), y.elements()) > kCachedFloats;
  products_.bind();
  if (guarded_) guard_.bind(binder);
  choose_blocks();
  lay_out_scratch(binder);
}

void WinogradConv::choose_blocks() {
  constexpr int64_t kTileRows = 6;
  const int64_t tiles = layer_.tiles;
  const int64_t in_l2 =
      kBlockFloats / (layer_.points() * layer_.pieces() * layer_.channels) / kTileRows * kTileRows;
  int64_t most = std::clamp(in_l2, kLeastBlockTiles, 8 * kTileRows);
  // Filters that are made for each block should serve as many tiles as they can.
  if (layer_.filters == Filters::Streamed) most = kMostBlockTiles;
  int64_t blocks = divide_up(tiles, most);
  if (blocks >= threads_ || products_.kept_floats() <= kSharedFilters) {
    blocks = divide_up(blocks, threads_) * threads_;
  } else {
    blocks = std::max(blocks, divide_up(threads_, slabs_));
  }
  const int64_t multiple = layer_.filters == Filters::Fused ? int64_t{NNP_FUSED_TILES} : 1;
  block_tiles_ = divide_up(tiles, blocks * multiple) * multiple;
}

void WinogradConv::lay_out_scratch(Binder& binder) {
  // The most inputs are those of a block that starts in the last plane.
  const int64_t inputs = layer_.inputs_of(layer_.geometry.d().y_extent - 1, block_tiles_);
  const int64_t padded = nnp_padded_columns(layer_.channels);
  const int64_t points = layer_.points();
  checked_mul(padded, int64_t{4} * points * (inputs + kSlabColumns * layer_.segments()));
  const bool fused = layer_.filters == Filters::Fused;
  scratch_.inputs_stride =
      fused ? int64_t{NNP_FUSED_POINT_STRIDE} : point_stride(inputs * layer_.pitch());
  scratch_.sums_stride = point_stride(block_tiles_ * kSlabColumns);
  scratch_.inputs = kPassChannels + points * kHalfStride;
  scratch_.sums = scratch_.inputs +
                  (fused ? fused_offset(layer_, block_tiles_, 0) : points * scratch_.inputs_stride);
  scratch_.filters = scratch_.sums + points * scratch_.sums_stride;
  scratch_.unfinished = scratch_.filters + products_.scratch_floats();
  scratch_.zeros = scratch_.unfinished + winograd::kMostOutputs * kUnfinishedLine;
  binder.need_scratch(checked_mul(scratch_.zeros + padded, int64_t{sizeof(float)}));
  binder.need_shared_scratch(binder.threads() * int64_t{sizeof(Held)} +
                             (layer_.filters == Filters::Kept ? products_.kept_floats() : 0) *
                                 int64_t{sizeof(float)});
}

float* WinogradConv::kept_in(const Frame& frame) const {
  if (layer_.filters != Filters::Kept) return nullptr;
  return reinterpret_cast<float*>(frame.shared_scratch + threads_ * sizeof(Held));
}

void WinogradConv::run(const Frame& frame) {
  Held* held = reinterpret_cast<Held*>(frame.shared_scratch);
  for (int thread = 0; thread < threads_; ++thread) new (held + thread) Held;
  const auto for_each = [&](int64_t tasks, const auto& work) {
    if (threads_ > 1) return frame.parallel_for(tasks, work);
    for (int64_t task = 0; task < tasks && (task == 0 || !frame.stops(0)); ++task) work(task, 0);
  };
  float* kept = kept_in(frame);
  if (kept != nullptr) {
    for_each(slabs_, [&](int64_t slab, int) { products_.keep(frame, slab * kSlabColumns, kept); });
  }
  for_each(divide_up(layer_.tiles, block_tiles_) * slabs_, [&](int64_t task, int thread) {
    const int64_t first = task / slabs_ * block_tiles_;
    float* scratch = frame.scratch<float>(thread);
    if (held[thread].first != first) {
      hold(frame, first, std::min(block_tiles_, layer_.tiles - first), held[thread], scratch);
    }
    run_slab(frame, task % slabs_ * kSlabColumns, kept, held[thread], scratch);
  });
  direct_tiles_ = 0;
  for (int thread = 0; thread < threads_; ++thread) direct_tiles_ += held[thread].direct_tiles;
}

BandTraits WinogradConv::traits() const {
  BandTraits traits = layer_.geometry.band_traits();
  traits.span =
      layer_.h.pieces.tap(layer_.h.pieces.count - 1, layer_.h.taps - 1) * layer_.h.dilation + 1;
  traits.row_multiple = layer_.h.outputs * layer_.h.dilation;
  traits.splits_channels = false;
  return traits;
}

void WinogradConv::start(const Frame& frame) const {
  float* kept = kept_in(frame);
  for (int64_t column = 0; kept != nullptr && column < layer_.columns; column += kSlabColumns) {
    products_.keep(frame, column, kept);
  }
}

void WinogradConv::compute(const Frame& frame, const Band& band) const {
  const auto tiles_above = [&](int64_t row) {
    const int64_t rows =
        winograd::tiles_along(layer_.h, {.dilation = layer_.h.dilation, .extent = row});
    return (band.image * layer_.h.tiles + rows) * layer_.w.tiles;
  };
  Held& held = *new (frame.shared_scratch) Held;
  float* scratch = frame.scratch<float>(0);
  const int64_t end = tiles_above(band.rows.end);
  for (int64_t first = tiles_above(band.rows.begin); first < end; first += held.count) {
    hold(frame, first, divide_up(end - first, divide_up(end - first, block_tiles_)), held, scratch);
    for (int64_t column = 0; column < layer_.columns; column += kSlabColumns) {
      run_slab(frame, column, kept_in(frame), held, scratch);
    }
  }
}

[[gnu::cold]] std::string WinogradConv::describe() const {
  std::string text = layer_.geometry.describe() + " winograd " +
                     std::to_string(plan_.tile.h.outputs) + "x" +
                     std::to_string(plan_.tile.w.outputs);
  constexpr const char* kFilters[] = {"", " kept", " streamed", " fused"};
  text += kFilters[static_cast<int>(plan_.filters)];
  if (guarded_) {
    text += " (" + std::to_string(direct_tiles_) + " of " + std::to_string(layer_.tiles) +
            " tiles direct)";
  }
  return text;
}

void WinogradConv::hold(const Frame& frame, int64_t first, int64_t count, Held& held,
                        float* scratch) const {
  held.first = first;
  held.count = count;
  std::fill_n(scratch, kPassChannels, 0.0F);
  std::array<float, kMostBlockTiles * winograd::kMostSegments> magnitudes;
  transform_inputs(layer_, frame, first, count, {scratch + scratch_.inputs, scratch_.inputs_stride},
                   scratch, guarded_ ? magnitudes.data() : nullptr);
  if (!guarded_) return;
  const float* end = magnitudes.data();
  layer_.for_each_tile(first, count, [&](int64_t tile, const Corner& at) {
    end += layer_.new_planes(tile, at) * layer_.pieces();
    const float largest = std::accumulate(end - layer_.segments(), end, 0.0F, nnp_larger_magnitude);
    held.verdicts[tile] = guard_.judge(frame, at, largest);
  });
}

void WinogradConv::run_slab(const Frame& frame, int64_t column, const float* kept, Held& held,
                            float* scratch) const {
  const PointProducts::Job job{.first_tile = held.first,
                               .tiles = held.count,
                               .column = column,
                               .inputs = {scratch + scratch_.inputs, scratch_.inputs_stride},
                               .sums = {scratch + scratch_.sums, scratch_.sums_stride},
                               .kept = kept,
                               .scratch = scratch + scratch_.filters};
  // Prefetches go between the products a few at a time, so that they never fill the queue.
  int64_t prefetched = 0;
  products_.multiply(frame, job, prefetches_, [&](int64_t points) {
    for (; prefetched * layer_.points() < points * held.count; ++prefetched) {
      prefetch_for(frame, held.first + prefetched, column);
    }
  });
  transform_outputs(frame, column, held, scratch);
}

/// Prefetches what a tile is about to write, and its share of what the next block will read.
void WinogradConv::prefetch_for(const Frame& frame, int64_t tile, int64_t column) const {
  const TileAxis& h = layer_.h;
  const TileAxis& w = layer_.w;
  const int64_t columns = std::min(kSlabColumns, layer_.columns - column);
  layer_.for_each_tile(tile, 1, [&](int64_t, const Corner& at) {
    for (const Tensor* image : {&output_.y(), &output_.residual()}) {
      if (!*image) continue;
      const float* start = frame.at<float>(image->address) + offset_in(*image, at) + column;
      for (int64_t row = 0; row < h.outputs; ++row) {
        prefetch(start + row * h.dilation * image->stride[2], w.outputs,
                 w.dilation * image->stride[3], columns);
      }
    }
  });
  if (tile + block_tiles_ >= layer_.tiles) return;
  const ConvAxis& down = layer_.geometry.h();
  const ConvAxis& across = layer_.geometry.w();
  layer_.for_each_tile(tile + block_tiles_, 1, [&](int64_t, const Corner& at) {
    const Corner corner = layer_.input_corner(at, layer_.geometry.d().taps / 2, 0, 0);
    const float* start = frame.at<float>(layer_.x) + x_offset(layer_, corner);
    const int64_t rows = (h.outputs - 1) * down.stride + down.taps;
    for (int64_t row = column / kSlabColumns; row < rows; row += slabs_) {
      prefetch(start + row * h.dilation * down.x_stride, w.outputs * across.stride,
               w.dilation * across.x_stride, layer_.channels);
    }
  });
}

void WinogradConv::transform_outputs(const Frame& frame, int64_t column, Held& held,
                                     float* scratch) const {
  const TileAxis& h = layer_.h;
  const TileAxis& w = layer_.w;
  const Tensor& y = output_.y();
  const Tensor& residual = output_.residual();
  const int64_t columns = std::min(kSlabColumns, layer_.columns - column);
  const int64_t padded = nnp_padded_columns(columns);
  float* half = scratch + kPassChannels;
  TilePixels sums;
  TilePixels halves;
  sums.point(scratch + scratch_.sums, w.points(), scratch_.sums_stride, h.points(),
             w.points() * scratch_.sums_stride);
  halves.point(half, h.outputs, w.points() * kHalfStride, w.points(), kHalfStride);
  nnp_winograd_pass down{.matrix = h.output_transform(),
                         .lines = w.points(),
                         .results = h.outputs,
                         .x = sums.data(),
                         .epilogue = {.y = half, .y_stride = w.points() * kHalfStride},
                         .y_line_stride = kHalfStride};
  // A tile of one line takes one pass, straight from the sums.
  const bool is_line = h.points() == 1;
  nnp_winograd_pass across{.matrix = w.output_transform(),
                           .channels = columns,
                           .x = is_line ? sums.data() : halves.data(),
                           .residual_line_stride = h.dilation * residual.stride[2],
                           .y_line_stride = h.dilation * y.stride[2]};
  layer_.for_each_tile(held.first, held.count, [&](int64_t tile, const Corner& at) {
    if (!is_line && across.x_offset == down.channels) {
      down.x_offset = tile * padded;
      down.channels = std::min(kPassChannels / padded, held.count - tile) * padded;
      frame.kernels->product->output_transform(&down);
      across.x_offset = 0;
    }
    across.lines = layer_.height(at);
    across.results = layer_.width(at);
    const OutputPlace place{offset_in(residual, at), w.dilation * residual.stride[3],
                            offset_in(y, at), w.dilation * y.stride[3]};
    across.epilogue = output_.epilogue(frame, place, 0, column);
    const TileVerdict verdict = guarded_ ? held.verdicts[tile] : TileVerdict{};
    held.direct_tiles += verdict.direct_lines != 0 && column == 0 ? 1 : 0;
    if (verdict.is_fast()) {
      frame.kernels->product->output_transform(&across);
    } else {
      transform_and_correct(frame, at, column, verdict, across, scratch);
    }
    across.x_offset += padded;
    for (int64_t line = 0; line < across.lines; ++line, across.epilogue.y += across.y_line_stride) {
      output_.finish(frame, across.epilogue, across.results, columns);
    }
  });
}

/// Does what `across` asks for, but for the outputs that the verdict names. The residual may be y
/// itself, so no output is written twice.
void WinogradConv::transform_and_correct(const Frame& frame, const Corner& at, int64_t column,
                                         const TileVerdict& verdict,
                                         const nnp_winograd_pass& across, float* scratch) const {
  float* unfinished = scratch + scratch_.unfinished;
  float* zeros = scratch + scratch_.zeros;
  std::fill_n(zeros, layer_.channels, 0.0F);
  nnp_winograd_pass bare = across;
  bare.channels = nnp_padded_columns(across.channels);
  bare.epilogue = {.y = unfinished, .y_stride = kSlabColumns};
  bare.y_line_stride = kUnfinishedLine;
  frame.kernels->product->output_transform(&bare);

  // The first form changes nothing, which leaves the epilogue.
  static constexpr float kOne = 1;
  TilePixels sums;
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
      compute_line(layer_, frame, at, line, column, across.channels, epilogue, zeros);
      continue;
    }
    for (int pixel = 0; pixel < across.results; ++pixel) {
      const bool zero = (verdict.zero_sums & TileVerdict::bit(line, pixel)) != 0;
      sums[pixel] = zero ? scratch : unfinished + pixel * kSlabColumns;
    }
    frame.kernels->product->output_transform(&finish);
  }
}

[[gnu::cold]] std::unique_ptr<BandLayer> make_winograd_conv(const schema::Conv& operation) {
  return std::make_unique<WinogradConv>(operation);
}

}  // namespace nnplay::player
