// The geometry of a Winograd convolution, which its fast path, its guard and its fallback share.
#pragma once

#include <algorithm>

#include "kernels/winograd.h"
#include "schema/winograd.h"
#include "src/steps/conv/conv.h"

namespace nnplay::player {

/// The form along h or w.
struct TileAxis : winograd::Form {
  TileAxis(int outputs, const ConvAxis& axis)
      : Form{outputs, static_cast<int>(axis.taps), static_cast<int>(axis.stride)},
        index(std::ranges::find(winograd::kForms, Form(*this)) - winograd::kForms.begin()) {
    require(index < std::ssize(winograd::kForms) && axis.dilation == 1,
            "a Winograd tile must be of a known form");
    matrices = winograd::matrices_of<float>(*this);
  }

  nnp_winograd_matrix input_transform() const {
    return {index, inputs(), matrices.input[0], winograd::kMostPoints};
  }
  nnp_winograd_matrix output_transform() const {
    return {index, points(), matrices.output[0], winograd::kMostPoints};
  }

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

struct WinogradLayer {
  explicit WinogradLayer(const schema::Conv& operation)
      : geometry(operation),
        h(operation.tile_height(), geometry.h()),
        w(operation.tile_width(), geometry.w()) {}

  int64_t points() const { return int64_t{h.points()} * w.points(); }
  /// The lines and the pixels in a line that a tile has inside y.
  int height(const Corner& at) const {
    return static_cast<int>(std::min<int64_t>(h.outputs, geometry.h().y_extent - at.h));
  }
  int width(const Corner& at) const {
    return static_cast<int>(std::min<int64_t>(w.outputs, geometry.w().y_extent - at.w));
  }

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

  ConvGeometry geometry;
  TileAxis h;
  TileAxis w;

  // Once bound:
  Address x;
  Address weights;
  int64_t x_batch_stride = 0;
  int64_t channels = 0;
  /// Of each point's product.
  int64_t depth = 0;
  int64_t columns = 0;
};

}  // namespace nnplay::player
