// Depthwise convolution, a few neighbouring pixels and one vector of channels at a time.
//
// The sums of a tile stay in registers through all the taps. For the common windows each input
// pixel is loaded once per line and serves every tap that falls on it. Borders take the same code:
// a test per input pixel skips those outside, and is the same for all channels, so it is predicted.
#include "kernels/depthwise.h"

#include <algorithm>

#include "kernels/simd/epilogue.h"
#include "schema/panels.h"

namespace nnplay::NNP_ISA {
namespace {

static_assert(NNP_NARROW_PANEL_WIDTH % kLanes == 0, "a vector must not straddle two panels");

/// Enough sums to keep the multipliers busy, and room beside them for a line of 7 weights.
constexpr int kTilePixels = 8;

using Sums = Vector[kTilePixels];

/// The channels of one vector: all its lanes, or the first `count`.
template <bool kWhole>
struct Lanes {
  int64_t count;

  Vector read(const float* from) const { return kWhole ? load(from) : load_first(from, count); }
  void write(float* to, Vector value) const {
    kWhole ? store(to, value) : store_first(to, value, count);
  }
};

/// The window of one tile along a line, for a number of taps and a stride known when compiling.
template <int kTaps, int kStride>
class FixedWindow {
 public:
  FixedWindow(const nnp_depthwise& job, int64_t first, int64_t pixels)
      : x_stride_(job.x_stride), start_(first * job.x_stride) {
    const int64_t span = (pixels - 1) * kStride + kTaps;
    const auto below = [&](int64_t end) { return (1U << std::clamp<int64_t>(end, 0, span)) - 1; };
    inside_ = below(job.x_width - first) & ~below(-first);
  }

  template <class Lanes>
  [[gnu::always_inline]] void add_line(Lanes lanes, const float* x, const float* weights,
                                       int64_t width, Sums& sums) const {
    Vector taps[kTaps];
    unrolled<kTaps>([&](int tap) { taps[tap] = load(weights + tap * width); });
    // Hidden from the compiler, which would otherwise keep every test and offset on the stack.
    uint32_t inside = inside_;
    asm volatile("" : "+r"(inside));
    x += start_;
#pragma GCC unroll 32
    for (int at = 0; at < (kTilePixels - 1) * kStride + kTaps; ++at, x += x_stride_) {
      asm("" : "+r"(x));
      if ((inside & (1U << at)) == 0) [[unlikely]] {
        continue;
      }
      const Vector input = lanes.read(x);
#pragma GCC unroll 8
      for (int pixel = 0; pixel < kTilePixels; ++pixel) {
        const int tap = at - pixel * kStride;
        if (tap >= 0 && tap < kTaps) sums[pixel] = xsimd::fma(input, taps[tap], sums[pixel]);
      }
    }
  }

 private:
  int64_t x_stride_;
  int64_t start_;
  /// A bit for each input pixel that the tile needs and the line has.
  uint32_t inside_;
};

/// The same for any taps, stride and dilation, at the price of a load for each multiplication.
class AnyWindow {
 public:
  AnyWindow(const nnp_depthwise& job, int64_t first, int64_t pixels)
      : job_(job),
        first_(first),
        end_(std::clamp<int64_t>(
            first + (pixels - 1) * job.stride + (job.taps - 1) * job.dilation + 1, 0,
            job.x_width)) {}

  template <class Lanes>
  [[gnu::always_inline]] void add_line(Lanes lanes, const float* x, const float* weights,
                                       int64_t width, Sums& sums) const {
    for (int64_t tap = 0; tap < job_.taps; ++tap) {
      const Vector weight = load(weights + tap * width);
      unrolled<kTilePixels>([&](int pixel) {
        const int64_t at = first_ + tap * job_.dilation + pixel * job_.stride;
        if (static_cast<uint64_t>(at) >= end_) return;
        sums[pixel] = xsimd::fma(lanes.read(x + at * job_.x_stride), weight, sums[pixel]);
      });
    }
  }

 private:
  const nnp_depthwise& job_;
  int64_t first_;
  uint64_t end_;
};

template <class Window, class Lanes>
[[gnu::always_inline]] inline void convolve_vector(const nnp_depthwise& job, const Window& window,
                                                   const nnp_epilogue& tile, int64_t pixels,
                                                   int64_t channel, Lanes lanes) {
  const int64_t panel = channel & -int64_t{NNP_PANEL_WIDTH};
  const int64_t width = nnp_panel_width(job.channels, panel);
  const float* weights = job.weights + panel * job.window_taps + (channel - panel);

  Sums sums;
  const Vector bias = tile.bias != nullptr ? load(tile.bias + channel) : Vector(0.0F);
  unrolled<kTilePixels>([&](int pixel) { sums[pixel] = bias; });
  for (const auto* line = job.lines; line != job.lines + job.line_count; ++line) {
    window.add_line(lanes, line->x + channel, weights + line->first_tap * width, width, sums);
  }
  if (tile.residual != nullptr) {
    unrolled<kTilePixels>([&](int pixel) {
      if (pixel >= pixels) return;
      sums[pixel] += lanes.read(tile.residual + pixel * tile.residual_stride + channel);
    });
  }
  activate_sums(tile.activation, sums);
  unrolled<kTilePixels>([&](int pixel) {
    if (pixel < pixels) lanes.write(tile.y + pixel * tile.y_stride + channel, sums[pixel]);
  });
}

template <class Window>
[[gnu::flatten]] void convolve_with(const nnp_depthwise& job) {
  for (int64_t pixel = 0; pixel < job.pixels; pixel += kTilePixels) {
    const int64_t pixels = std::min<int64_t>(kTilePixels, job.pixels - pixel);
    const Window window(job, job.first + pixel * job.stride, pixels);
    nnp_epilogue tile = job.epilogue;
    tile.y += pixel * tile.y_stride;
    if (tile.residual != nullptr) tile.residual += pixel * tile.residual_stride;

    int64_t channel = 0;
    for (; channel + kLanes <= job.channels; channel += kLanes) {
      convolve_vector(job, window, tile, pixels, channel, Lanes<true>{kLanes});
    }
    if (channel < job.channels) {
      convolve_vector(job, window, tile, pixels, channel, Lanes<false>{job.channels - channel});
    }
  }
}

void convolve(const nnp_depthwise* job) {
  struct FastPath {
    int taps;
    int stride;
    void (*convolve)(const nnp_depthwise&);
  };
  static constexpr FastPath kFastPaths[] = {{3, 1, convolve_with<FixedWindow<3, 1>>},
                                            {3, 2, convolve_with<FixedWindow<3, 2>>},
                                            {5, 1, convolve_with<FixedWindow<5, 1>>},
                                            {5, 2, convolve_with<FixedWindow<5, 2>>},
                                            {7, 1, convolve_with<FixedWindow<7, 1>>}};
  for (const FastPath& path : kFastPaths) {
    if (job->taps == path.taps && job->stride == path.stride && job->dilation == 1) {
      path.convolve(*job);
      return;
    }
  }
  convolve_with<AnyWindow>(*job);
}

}  // namespace

extern const nnp_depthwise_kernels kDepthwiseKernels = {convolve};

}  // namespace nnplay::NNP_ISA
