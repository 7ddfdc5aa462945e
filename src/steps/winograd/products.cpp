#include "src/steps/winograd/products.h"

#include "kernels/product.h"
#include "schema/panels.h"
#include "src/steps/loops.h"
#include "src/steps/winograd/inputs.h"

namespace nnplay::player {
namespace {

using winograd::kSlabColumns;

/// The streamed filters of a row of points stay in L2, and have sums long enough to start cheaply.
constexpr int64_t kStreamedFloats = int64_t{24} * 1024;

}  // namespace

void PointProducts::bind() {
  chunk_ = layer_.channels;
  if (layer_.filters == Filters::Fused) chunk_ = NNP_FUSED_CHANNELS;
  if (layer_.filters == Filters::Streamed) {
    const int64_t most = std::max<int64_t>(
        kStreamedFloats / (layer_.w.points() * layer_.segments() * kSlabColumns), kLineFloats);
    chunk_ = std::min(nnp_padded_columns(divide_up(chunk_, divide_up(chunk_, most))), chunk_);
  }
  in_one_run_ = chunk_ == layer_.pitch();
}

int64_t PointProducts::matrix_floats(int64_t column, int64_t channel) const {
  const int64_t channels = std::min(chunk_, layer_.channels - channel);
  // A spare line keeps the points that are written together in different sets of the cache.
  return layer_.segments() * channels * columns_from(column) +
         (layer_.filters == Filters::Stored ? 0 : kLineFloats);
}

int64_t PointProducts::kept_floats() const {
  return divide_up(layer_.columns, kSlabColumns) * layer_.points() * matrix_floats(0, 0);
}

int64_t PointProducts::scratch_floats() const {
  return layer_.filters == Filters::Streamed ? layer_.w.points() * matrix_floats(0, 0) : 0;
}

int64_t PointProducts::columns_from(int64_t column) const {
  return nnp_padded_columns(std::min(kSlabColumns, layer_.columns - column));
}

int64_t PointProducts::offset_of(int64_t column, int row) const {
  return column / kSlabColumns * layer_.points() * matrix_floats(0, 0) +
         row * layer_.w.points() * matrix_floats(column, 0);
}

void PointProducts::keep(const Frame& frame, int64_t column, float* kept) const {
  for (int row = 0; row < layer_.h.points(); ++row) {
    transform(frame, column, 0, row, kept + offset_of(column, row));
  }
}

/// Writes a packed matrix for each point of the row, whose rows are ordered (segment, channel).
void PointProducts::transform(const Frame& frame, int64_t column, int64_t channel, int row,
                              float* to) const {
  const TileAxis& h = layer_.h;
  const TileAxis& w = layer_.w;
  const int64_t window_height = layer_.geometry.h().taps;
  const int64_t window_width = layer_.geometry.w().taps;
  const int64_t channels = std::min(chunk_, layer_.channels - channel);
  const int64_t columns = columns_from(column);
  nnp_filter_pass pass;
  pass.matrix = w.filter_transform();
  pass.points = w.points();
  pass.point_stride = matrix_floats(column, channel);
  pass.y = to;
  for (int64_t panel = column; panel < column + columns; panel += NNP_PANEL_WIDTH) {
    const int64_t width = nnp_panel_width(layer_.columns, panel);
    const float* weights = frame.at<float>(layer_.weights) +
                           panel * layer_.geometry.taps() * layer_.channels + channel * width;
    pass.floats = channels * width;
    const int64_t tap_floats = layer_.channels * width;
    pass.tap_stride = w.pieces.tap_step * tap_floats;
    for (int64_t plane = 0; plane < layer_.geometry.d().taps; ++plane) {
      for (int64_t down = 0; down < h.pieces.count; ++down) {
        for (int64_t across = 0; across < w.pieces.count; ++across, pass.y += pass.floats) {
          const int64_t left = w.pieces.tap(across, 0);
          pass.taps = w.taps;
          while (w.pieces.tap(across, pass.taps - 1) >= window_width) --pass.taps;
          pass.lines = 0;
          for (int i = 0; i < h.taps; ++i) {
            const int64_t line = h.pieces.tap(down, i);
            const float factor = h.matrices->filter[row][i];
            if (factor == 0 || line >= window_height) continue;
            const int64_t tap = (plane * window_height + line) * window_width + left;
            pass.line[pass.lines++] = {weights + tap * tap_floats, factor};
          }
          frame.kernels->product->filter_transform(&pass);
        }
      }
    }
  }
}

void PointProducts::point_at_rows(const Job& job, Rows& rows) const {
  const int64_t segments = layer_.segments();
  const float* end = job.inputs.first;
  layer_.for_each_tile(job.first_tile, job.tiles, [&](int64_t tile, const Corner& at) {
    end += layer_.new_planes(tile, at) * layer_.pieces() * layer_.pitch();
    rows[tile] = end - segments * layer_.pitch();
  });
}

void PointProducts::multiply_points(const Frame& frame, const Job& job, const Rows& rows,
                                    int64_t channel, int row, int first, int count) const {
  const int64_t channels = std::min(chunk_, layer_.channels - channel);
  const int64_t columns = columns_from(job.column);
  const int64_t point = int64_t{row} * layer_.w.points() + first;
  const float* filters =
      layer_.filters == Filters::Stored ? frame.at<float>(layer_.transformed) : job.kept;
  nnp_product_series series{.count = count,
                            .a_step = job.inputs.point_stride,
                            .b_step = matrix_floats(job.column, channel),
                            .y_step = job.sums.point_stride};
  if (filters != nullptr) {
    filters += offset_of(job.column, row);
  } else {
    if (first == 0) transform(frame, job.column, channel, row, job.scratch);
    filters = job.scratch;
    // The weights of the next chunk are a piece for each tap of each panel. Each point has a share.
    const bool ends_slab = channel + channels == layer_.channels;
    const int64_t taps = layer_.geometry.taps();
    const int64_t pieces = taps * kSlabColumns / NNP_PANEL_WIDTH;
    const int64_t begin = pieces * point / layer_.points();
    const int64_t stride = layer_.channels * NNP_PANEL_WIDTH;
    const int64_t next =
        ends_slab ? (job.column + columns) * taps * layer_.channels
                  : job.column * taps * layer_.channels + (channel + channels) * NNP_PANEL_WIDTH;
    series.upcoming = frame.at<float>(layer_.weights) + next + begin * stride;
    series.upcoming_pieces = pieces * (point + count) / layer_.points() - begin;
    series.upcoming_stride = stride;
  }
  float* sums = job.sums.first + point * job.sums.point_stride;
  const int64_t runs = in_one_run_ ? 1 : layer_.segments();
  const nnp_product product{.rows = job.tiles,
                            .columns = columns,
                            .runs = runs,
                            .run_length = layer_.segments() / runs * channels,
                            .a = rows.data(),
                            .a_offset = point * job.inputs.point_stride + channel,
                            .b = filters + first * series.b_step,
                            .epilogue = {.residual = channel > 0 ? sums : nullptr,
                                         .residual_stride = columns,
                                         .y = sums,
                                         .y_stride = columns},
                            .run_stride = layer_.pitch()};
  frame.kernels->product->multiply_series(&product, &series);
}

void PointProducts::multiply_fused(const Frame& frame, const Job& job) const {
  const TileAxis& h = layer_.h;
  const int64_t taps = layer_.geometry.taps();
  const int64_t groups = divide_up(job.tiles, NNP_FUSED_TILES);
  nnp_fused_points points{.tap_stride = layer_.channels * NNP_PANEL_WIDTH,
                          .point_stride = job.sums.point_stride,
                          .upcoming_stride = layer_.channels * NNP_PANEL_WIDTH,
                          .upcoming_step = divide_up(kLineFloats * sizeof(float), groups)};
  for (int64_t panel = 0; panel < kSlabColumns; panel += NNP_PANEL_WIDTH) {
    const float* weights =
        frame.at<float>(layer_.weights) + (job.column + panel) * taps * layer_.channels;
    for (int64_t channel = 0; channel < layer_.channels; channel += chunk_) {
      points.channels = std::min(chunk_, layer_.channels - channel);
      points.adds = channel > 0 ? 1 : 0;
      const bool ends_panel = channel + chunk_ >= layer_.channels;
      const float* next =
          weights + (ends_panel ? taps * points.tap_stride : (channel + chunk_) * NNP_PANEL_WIDTH);
      for (int row = 0; row < h.points(); ++row) {
        // The first row has the window's first line, and the last, at infinity, its last.
        const float* factors = h.matrices->filter[row];
        const int line = row + 1 == h.points() ? h.taps - 1 : 0;
        points.weights =
            weights + channel * NNP_PANEL_WIDTH + line * layer_.w.taps * points.tap_stride;
        points.lines = row == 0 || row + 1 == h.points() ? 1 : h.taps;
        points.point = static_cast<float>(winograd::finite_points(h.points())[row]);
        points.factor = factors[line];
        // Each row fetches two of the next chunk's taps, a part with each group of tiles.
        const float* upcoming = next + std::min(int64_t{2} * row, taps - 2) * points.tap_stride;
        for (int64_t tile = 0; tile < job.tiles; tile += NNP_FUSED_TILES) {
          const int64_t point = int64_t{row} * layer_.w.points();
          points.inputs = job.inputs.first + fused_offset(layer_, tile, channel) +
                          point * NNP_FUSED_POINT_STRIDE;
          points.sums =
              job.sums.first + point * job.sums.point_stride + tile * kSlabColumns + panel;
          points.upcoming = upcoming;
          frame.kernels->product->transform_and_multiply(&points);
          upcoming += points.channels * points.upcoming_step / int64_t{sizeof(float)};
        }
      }
    }
  }
}

}  // namespace nnplay::player
