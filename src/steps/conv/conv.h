// What the algorithms of the Conv step share: the geometry of a window that slides over an image.
#pragma once

#include <algorithm>
#include <array>
#include <utility>

#include "kernels/depthwise.h"
#include "schema/conv_cost.h"
#include "src/steps/contract.h"
#include "src/steps/conv/band_layer.h"

namespace nnplay::player {

/// The arguments that every Conv has: its paddings.
inline constexpr int kConvArguments = 3;

/// One of d, h and w.
struct ConvAxis {
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t padding = 0;
  int64_t x_extent = 0;
  int64_t x_stride = 0;
  int64_t y_extent = 0;

  /// The position in x, or outside it, that a tap reads for a position in y.
  int64_t input(int64_t output, int64_t tap) const {
    return output * stride + tap * dilation - padding;
  }
  bool inside(int64_t input) const { return input >= 0 && input < x_extent; }
  ConvSizes::Axis sizes() const { return {taps, stride, dilation, y_extent}; }
  /// Of `pixels` along a line, those from the first up to the second have `count` adjacent taps
  /// inside x. Pixel 0 has its first at `at`.
  std::pair<int64_t, int64_t> inner_pixels(int64_t at, int64_t count, int64_t pixels) const {
    int64_t begin = 0;
    while (begin < pixels && at + begin * stride < 0) ++begin;
    while (begin < pixels && at + (pixels - 1) * stride + count > x_extent) --pixels;
    return {begin, pixels};
  }
};

/// Pixels that follow each other along w in y.
struct Stretch {
  int64_t n;
  int64_t d;
  int64_t h;
  int64_t w;
  int64_t pixels;

  /// Where it starts in an image like y.
  int64_t offset_in(const Tensor& image) const {
    return n * image.stride[0] + d * image.stride[1] + h * image.stride[2] + w * image.stride[3];
  }
};

/// What is left of a direct convolution that leaves out the taps in the padding. Each is 1 if it
/// does not.
struct LiveTaps {
  double of_terms = 1;
  double of_weights = 1;
};

class ConvGeometry {
 public:
  /// A window of one tap.
  ConvGeometry() = default;
  explicit ConvGeometry(const schema::Conv& operation);

  /// Checks that x and y are images of one batch, and that no position under a window overflows.
  void bind_pixels(const Binder& binder, const Tensor& x, const Tensor& y);
  /// Also that x is float32, with contiguous channels.
  void bind(const Binder& binder, const Tensor& x, const Tensor& y);
  /// The same, except that the channels of x need not be contiguous.
  void bind_planar(const Binder& binder, const Tensor& x, const Tensor& y);

  const ConvAxis& d() const { return axes_[0]; }
  const ConvAxis& h() const { return axes_[1]; }
  const ConvAxis& w() const { return axes_[2]; }
  /// The lines, along w, that make up the window.
  int64_t lines() const { return axes_[0].taps * axes_[1].taps; }
  int64_t taps() const { return lines() * w().taps; }
  /// Whether each pixel of y depends on the same pixel of x alone.
  bool pointwise() const;
  /// With no batch or channels.
  ConvSizes sizes() const { return {.d = d().sizes(), .h = h().sizes(), .w = w().sizes()}; }
  /// For one group of so many channels, and a y that is not empty.
  LiveTaps live_taps(int64_t channels) const;
  /// Rejects a window that has several planes.
  BandTraits band_traits() const;
  /// As "3x3/2".
  std::string describe() const;

  /// Calls `visit(stretch)` for the pixels of y from `begin` up to `end`, counted over all axes.
  template <class Visit>
  void for_each_stretch(int64_t begin, int64_t end, const Visit& visit) const {
    const auto& [d, h, w] = axes_;
    const int64_t line = begin / w.y_extent;
    const int64_t plane = line / h.y_extent;
    Stretch at{plane / d.y_extent, plane % d.y_extent, line % h.y_extent, begin % w.y_extent};
    for (; begin < end; begin += at.pixels) {
      at.pixels = std::min(w.y_extent - at.w, end - begin);
      visit(at);
      at.w = 0;
      if (++at.h < h.y_extent) continue;
      at.h = 0;
      if (++at.d < d.y_extent) continue;
      at.d = 0;
      ++at.n;
    }
  }

  /// Calls `visit(line, start)` for each line of the window over a stretch. `start` is pixel 0 of
  /// that line of x, or null if it lies outside.
  template <class Element, class Visit>
  void for_each_line(const Element* x, const Stretch& stretch, const Visit& visit) const {
    const auto& [d, h, w] = axes_;
    for (int64_t d_tap = 0; d_tap < d.taps; ++d_tap) {
      const int64_t plane = d.input(stretch.d, d_tap);
      for (int64_t h_tap = 0; h_tap < h.taps; ++h_tap) {
        const int64_t row = h.input(stretch.h, h_tap);
        visit(d_tap * h.taps + h_tap,
              d.inside(plane) && h.inside(row)
                  ? x + stretch.n * batch_stride_ + plane * d.x_stride + row * h.x_stride
                  : nullptr);
      }
    }
  }

 private:
  std::array<ConvAxis, 3> axes_;
  int64_t batch_stride_ = 0;
};

/// Also for the kinds whose tables hold a Conv.
void check_conv_enums(const schema::Conv& operation, const Vocabulary& vocabulary);

std::unique_ptr<BandLayer> make_direct_conv(const schema::Conv& operation);
std::unique_ptr<BandLayer> make_depthwise_conv(const schema::Conv& operation, nnp_sources kind);
// These are in steps/winograd.
std::unique_ptr<BandLayer> make_winograd_conv(const schema::Conv& operation);
std::unique_ptr<BandLayer> make_chosen_conv(const schema::Conv& operation);

}  // namespace nnplay::player
