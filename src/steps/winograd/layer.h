// The geometry of a Winograd convolution, which its fast path, its guard and its fallback share.
#pragma once

#include <algorithm>

#include "kernels/winograd.h"
#include "schema/conv_cost.h"
#include "src/steps/conv/conv.h"

namespace nnplay::player {

/// The form along h or w.
struct TileAxis : winograd::Form {
  TileAxis() = default;
  /// The form is one of kForms, and fits the axis.
  TileAxis(const Form& form, const ConvAxis& axis);

  nnp_winograd_matrix input_transform() const {
    return {index, inputs(), matrices->input[0], winograd::kMostPoints};
  }
  nnp_winograd_matrix filter_transform() const {
    return {index, taps, matrices->filter[0], winograd::kMostPoints};
  }
  nnp_winograd_matrix output_transform() const {
    return {index, points(), matrices->output[0], winograd::kMostPoints};
  }

  /// The first output of a tile.
  int64_t start(int64_t tile) const {
    return dilation == 1 ? tile * outputs : tile / dilation * outputs * dilation + tile % dilation;
  }
  /// How many of the outputs of the tile that starts there are inside y.
  int outputs_from(int64_t start) const {
    if (extent - start > (outputs - 1) * dilation) return outputs;
    return static_cast<int>((extent - start + dilation - 1) / dilation);
  }

  int64_t index = 0;
  const winograd::Matrices<float>* matrices = nullptr;
  int64_t dilation = 1;
  winograd::Pieces pieces;
  /// In x, from one of a tile's inputs to the next.
  int64_t spacing = 1;
  /// Of y.
  int64_t extent = 0;
  int64_t tiles = 0;
};

/// Where a tile starts in y. For its inputs, it is the first pixel in x, or outside it.
struct Corner {
  int64_t n;
  int64_t d;
  int64_t h;
  int64_t w;
};

struct WinogradLayer {
  int64_t points() const { return int64_t{h.points()} * w.points(); }
  int64_t pieces() const { return h.pieces.count * w.pieces.count; }
  /// Each point's product has a run of the channels for each piece in each plane of the window.
  int64_t segments() const { return geometry.d().taps * pieces(); }
  /// From one segment of a point's inputs to the next. A few channels make one run with the next.
  int64_t pitch() const {
    return channels < NNP_HALF_PANEL_WIDTH ? channels : nnp_padded_columns(channels);
  }
  /// The corner of a piece's inputs, under tap `plane` along d.
  Corner input_corner(const Corner& at, int64_t plane, int64_t down, int64_t across) const {
    return {at.n, geometry.d().input(at.d, plane), geometry.h().input(at.h, h.pieces.tap(down, 0)),
            geometry.w().input(at.w, w.pieces.tap(across, 0))};
  }
  /// The lines and the pixels in a line that a tile has inside y.
  int height(const Corner& at) const { return h.outputs_from(at.h); }
  int width(const Corner& at) const { return w.outputs_from(at.w); }

  /// The pixel of x that is input (`tap`, `row`, `column`) of the tile, or null in the padding.
  const float* input(const float* x, const Corner& at, int64_t tap, int64_t row,
                     int64_t column) const {
    const int64_t in_d = geometry.d().input(at.d, tap);
    const int64_t in_h = geometry.h().input(at.h, row);
    const int64_t in_w = geometry.w().input(at.w, column);
    if (!geometry.d().inside(in_d) || !geometry.h().inside(in_h) || !geometry.w().inside(in_w)) {
      return nullptr;
    }
    return x + at.n * x_batch_stride + in_d * geometry.d().x_stride + in_h * geometry.h().x_stride +
           in_w * geometry.w().x_stride;
  }

  /// Calls `visit(i, corner)` for `count` tiles from `first` on. They follow each other along d.
  template <class Visit>
  void for_each_tile(int64_t first, int64_t count, const Visit& visit) const {
    const int64_t planes = geometry.d().y_extent;
    const int64_t stack = first / planes;
    int64_t column = stack % w.tiles;
    int64_t row = stack / w.tiles % h.tiles;
    Corner at{stack / w.tiles / h.tiles, first % planes, h.start(row), w.start(column)};
    for (int64_t i = 0; i < count; ++i) {
      visit(i, at);
      if (++at.d < planes) continue;
      at.d = 0;
      if (++column == w.tiles) {
        column = 0;
        row = row + 1 < h.tiles ? row + 1 : 0;
        at.n += row == 0 ? 1 : 0;
        at.h = h.start(row);
      }
      at.w = w.start(column);
    }
  }

  /// The planes of x that tile `i` of a block reads, and the one before it did not.
  int64_t new_planes(int64_t i, const Corner& at) const {
    const ConvAxis& d = geometry.d();
    return i == 0 || at.d == 0 ? d.taps : std::min(d.stride, d.taps);
  }

  /// The inputs that a block transforms: each piece of each of those planes.
  int64_t inputs_of(int64_t first, int64_t count) const {
    const ConvAxis& d = geometry.d();
    const int64_t stacks = (first % d.y_extent + count + d.y_extent - 1) / d.y_extent;
    return (stacks * d.taps + (count - stacks) * std::min(d.stride, d.taps)) * pieces();
  }

  ConvGeometry geometry;
  TileAxis h;
  TileAxis w;
  Address x;
  /// Either may be absent.
  Address weights;
  Address transformed;
  Filters filters = Filters::Stored;
  int64_t x_batch_stride = 0;
  int64_t channels = 0;
  int64_t columns = 0;
  int64_t tiles = 0;
};

using winograd::kMostBlockTiles;

/// The channels that are transformed at once, of one tile or of several narrow ones: enough to hide
/// the cost of starting a pass, and few enough to stay in L1 between the two.
inline constexpr int64_t kPassChannels = 64;
inline constexpr int64_t kLineFloats = 16;
/// From one pixel of a half-transformed tile to the next.
inline constexpr int64_t kHalfStride = kPassChannels + kLineFloats;

/// A matrix for each point, with a row for each input or tile of a block.
struct PointMatrices {
  float* first;
  int64_t point_stride;
};

/// The operands of a pass.
struct TilePixels
    : std::array<const float*, size_t{winograd::kMostPoints} * winograd::kMostPoints> {
  /// Points at `lines` of `length` pixels each.
  void point(const float* start, int64_t lines, int64_t line_stride, int64_t length,
             int64_t stride) {
    for (int64_t line = 0; line < lines; ++line) {
      for (int64_t i = 0; i < length; ++i) {
        (*this)[line * length + i] = start + line * line_stride + i * stride;
      }
    }
  }
};

}  // namespace nnplay::player
