// Depthwise convolution, a tile of neighbouring pixels and one vector of channels at a time.
//
// The sums of a tile stay in registers through all the taps. The common windows have tiles in which
// each input pixel is loaded once per line and serves every tap that falls on it. Those sweep the
// whole rectangle for a few panels of channels before the next, so a line that serves several rows
// stays in L1. A general tile takes every other window, and the pixels that the others leave.
#include "kernels/depthwise.h"

#include <algorithm>
#include <array>
#include <utility>

#include "kernels/simd/epilogue.h"
#include "schema/panels.h"

namespace nnplay::NNP_ISA {
namespace {

static_assert(NNP_PANEL_WIDTH % kLanes == 0, "a vector must not straddle two panels");

/// Where the first weight of a channel lies, and how far apart those of its taps are.
struct Filter {
  const float* weights;
  int64_t tap_stride;
};

Filter filter_of(const nnp_depthwise& job, int64_t channel) {
  const int64_t panel = channel & -int64_t{NNP_PANEL_WIDTH};
  return {job.weights + panel * job.window_lines * job.taps + (channel - panel),
          nnp_panel_width(job.channels, panel)};
}

Vector bias_of(const nnp_depthwise& job, int64_t channel, int64_t count = kLanes) {
  return job.epilogue.bias != nullptr ? load_padded(job.epilogue.bias + channel, count)
                                      : Vector(0.0F);
}

// ---- Any window, at the price of a load for each multiplication ----

/// Enough sums to keep the multipliers busy.
constexpr int kAnyTilePixels = 8;

/// Computes `pixels` from `first` on, for a whole vector of channels or for all that are left.
template <bool kWhole>
[[gnu::flatten]] void convolve_any_tile(const nnp_depthwise& job, int64_t row, int64_t first,
                                        int64_t pixels, int64_t channel) {
  const int64_t count = kWhole ? kLanes : job.channels - channel;
  const auto read = [&](const float* from) {
    return kWhole ? load(from) : load_first(from, count);
  };
  const Filter filter = filter_of(job, channel);
  const int64_t start = job.first + first * job.stride;
  const uint64_t end = std::clamp<int64_t>(
      start + (pixels - 1) * job.stride + (job.taps - 1) * job.dilation + 1, 0, job.x_width);

  Vector sums[kAnyTilePixels];
  unrolled<kAnyTilePixels>([&](int pixel) { sums[pixel] = bias_of(job, channel, count); });
  for (int64_t line = 0; line < job.window_lines; ++line) {
    const float* x = job.lines[row * job.window_lines + line];
    if (x == nullptr) continue;
    for (int64_t tap = 0; tap < job.taps; ++tap) {
      const Vector weight =
          load_padded(filter.weights + (line * job.taps + tap) * filter.tap_stride, count);
      unrolled<kAnyTilePixels>([&](int pixel) {
        const int64_t at = start + tap * job.dilation + pixel * job.stride;
        if (static_cast<uint64_t>(at) >= end) return;
        sums[pixel] = fma(read(x + at * job.x_stride + channel), weight, sums[pixel]);
      });
    }
  }

  const nnp_epilogue epilogue = nnp_depthwise_row(&job, row);
  if (epilogue.residual != nullptr) {
    unrolled<kAnyTilePixels>([&](int pixel) {
      if (pixel >= pixels) return;
      sums[pixel] += read(epilogue.residual + (first + pixel) * epilogue.residual_stride + channel);
    });
  }
  activate_sums(epilogue.activation, sums);
  unrolled<kAnyTilePixels>([&](int pixel) {
    if (pixel >= pixels) return;
    float* y = epilogue.y + (first + pixel) * epilogue.y_stride + channel;
    kWhole ? store(y, sums[pixel]) : store_first(y, sums[pixel], count);
  });
}

/// Computes the pixels of each row from `begin` up to `end`.
void convolve_any(const nnp_depthwise& job, int64_t begin, int64_t end) {
  for (int64_t row = 0; row < job.rows; ++row) {
    for (int64_t first = begin; first < end; first += kAnyTilePixels) {
      const int64_t pixels = std::min<int64_t>(kAnyTilePixels, end - first);
      int64_t channel = 0;
      for (; channel + kLanes <= job.channels; channel += kLanes) {
        convolve_any_tile<true>(job, row, first, pixels, channel);
      }
      if (channel < job.channels) convolve_any_tile<false>(job, row, first, pixels, channel);
    }
  }
}

// ---- The common windows ----

/// Few enough for the lines under a window to stay in L1, and enough for memory to stream.
constexpr int64_t kSweepChannels = 64;

/// What a sweep covers in each row. No window hangs over either end of x by more than half.
struct Sweep {
  int64_t begin;
  int64_t end;
  /// Whole vectors of channels, with their weights in panels of the full width.
  int64_t channel;
  int64_t channels;
  const float* weights;
};

template <int kTaps, int kStride, int kPixels>
class Tile {
 public:
  /// The last tile of a row steps back over its neighbour, and writes the same bits again.
  [[gnu::flatten]] static void sweep(const nnp_depthwise& job, const Sweep& sweep) {
    for (int64_t row = 0; row < job.rows; ++row) {
      const float* const* lines = job.lines + row * job.window_lines;
      for (int64_t next = sweep.begin; next < sweep.end; next += kPixels) {
        const int64_t pixel = std::min(next, sweep.end - kPixels);
        const int64_t start = job.first + pixel * kStride;
        const int64_t room = job.x_width - start;
        for (int64_t lane = 0; lane < sweep.channels; lane += kLanes) {
          const int64_t channel = sweep.channel + lane;
          const int64_t offset = start * job.x_stride + channel;
          const float* weights = sweep.weights + (lane & (NNP_PANEL_WIDTH - 1)) +
                                 (lane & -int64_t{NNP_PANEL_WIDTH}) * job.window_lines * kTaps;
          Tile tile(bias_of(job, channel));
          const float* const* line = lines;
          do {
            if (*line != nullptr) [[likely]] {
              tile.add_line(*line + offset, job.x_stride, weights, start, room);
            }
            weights += kTaps * NNP_PANEL_WIDTH;
          } while (++line != lines + job.window_lines);
          tile.finish(job, row, pixel, channel);
        }
      }
    }
  }

 private:
  static constexpr int kSpan = (kPixels - 1) * kStride + kTaps;
  /// Only this many input pixels at each end of a tile can be outside.
  static constexpr int kEdge = kTaps / 2;

  explicit Tile(Vector bias) {
    unrolled<kPixels>([&](int pixel) { sums_[pixel] = bias; });
  }

  /// x is pixel `start` of a line, which ends `room` pixels further on.
  void add_line(const float* x, int64_t x_stride, const float* weights, int64_t start,
                int64_t room) {
    Vector taps[kTaps];
    unrolled<kTaps>([&](int tap) { taps[tap] = load(weights + tap * NNP_PANEL_WIDTH); });
    // Hidden from the compiler, which would otherwise keep every test and offset on the stack.
    asm volatile("" : "+r"(start), "+r"(room));
#pragma GCC unroll 64
    for (int at = 0; at < kSpan; ++at) {
      if (at % 2 == 0 && at > 0) {
        x += 2 * x_stride;
        asm("" : "+r"(x));
      }
      if ((at < kEdge && start < -at) || (at >= kSpan - kEdge && room <= at)) continue;
      const Vector input = load_once(x + at % 2 * x_stride);
#pragma GCC unroll 16
      for (int pixel = 0; pixel < kPixels; ++pixel) {
        const int tap = at - pixel * kStride;
        if (tap < 0 || tap >= kTaps) continue;
        sums_[pixel] = add_product(sums_[pixel], input, taps[tap]);
        pin(sums_[pixel]);
      }
    }
  }

  void finish(const nnp_depthwise& job, int64_t row, int64_t first, int64_t channel) {
    const nnp_epilogue& epilogue = job.epilogue;
    if (epilogue.residual != nullptr) [[unlikely]] {
      const float* residual = epilogue.residual + row * job.residual_row_stride +
                              first * epilogue.residual_stride + channel;
      unrolled<kPixels>([&](int pixel) {
        sums_[pixel] += load(residual);
        residual += epilogue.residual_stride;
        asm("" : "+r"(residual));
      });
    }
    activate_sums(epilogue.activation, sums_);
    const int64_t y_stride = epilogue.y_stride;
    float* y = epilogue.y + row * job.y_row_stride + first * y_stride + channel;
    unrolled<kPixels>([&](int pixel) {
      store(y, sums_[pixel]);
      y += y_stride;
      asm("" : "+r"(y));
    });
  }

  Vector sums_[kPixels];
};

using SweepKernel = void (*)(const nnp_depthwise&, const Sweep&);

/// Between them these fill the usual widths. Half of the registers hold sums, which leaves room for
/// a line of 7 weights.
constexpr auto kTileWidths = [] {
  if constexpr (kRegisters >= 32) {
    return std::array{5, 7, 14, 16};
  } else {
    return std::array{5, 7, 8};
  }
}();

struct Window {
  int taps;
  int stride;
  SweepKernel kernels[std::size(kTileWidths)];
};

template <int kTaps, int kStride>
constexpr Window kWindow = []<size_t... kWidth>(std::index_sequence<kWidth...>) {
  return Window{kTaps, kStride, {Tile<kTaps, kStride, kTileWidths[kWidth]>::sweep...}};
}(std::make_index_sequence<kTileWidths.size()>());

constexpr Window kWindows[] = {kWindow<3, 1>, kWindow<3, 2>, kWindow<5, 1>, kWindow<5, 2>,
                               kWindow<7, 1>};
/// Bounds the copy of the last channels' weights.
constexpr int kMostWindowTaps = 7 * 7;

/// Null if the row is shorter than every tile.
SweepKernel cheapest_kernel(const Window& window, int64_t pixels) {
  SweepKernel cheapest = nullptr;
  int64_t least = INT64_MAX;
#pragma GCC unroll 4
  for (size_t i = 0; i < std::size(kTileWidths); ++i) {
    const int64_t width = kTileWidths[i];
    // A tile costs about one pixel more than it has.
    const int64_t cost = (pixels + width - 1) / width * (width + 1);
    if (width > pixels || cost >= least) continue;
    cheapest = window.kernels[i];
    least = cost;
  }
  return cheapest;
}

void sweep_channels(const nnp_depthwise& job, SweepKernel kernel, Sweep sweep) {
  const int64_t whole = job.channels / NNP_PANEL_WIDTH * NNP_PANEL_WIDTH;
  for (sweep.channel = 0; sweep.channel < whole; sweep.channel += sweep.channels) {
    sweep.channels = std::min(kSweepChannels, whole - sweep.channel);
    sweep.weights = filter_of(job, sweep.channel).weights;
    kernel(job, sweep);
  }
  // The last vector steps back over its neighbour too, so its weights may lie in two panels.
  float weights[(kMostWindowTaps + 1) * NNP_PANEL_WIDTH];
  sweep.channels = kLanes;
  for (int64_t next = whole; next < job.channels; next += kLanes) {
    sweep.channel = std::min(next, job.channels - kLanes);
    const int64_t lane = sweep.channel % kLanes;
    const Filter low = filter_of(job, sweep.channel - lane);
    const Filter high = filter_of(job, next);
    // Backwards, since a tap's part of `high` may take the place of lanes that the next one skips.
    for (int64_t tap = job.window_lines * job.taps - 1; tap >= 0; --tap) {
      float* to = weights + tap * NNP_PANEL_WIDTH;
      store(to, load(low.weights + tap * low.tap_stride));
      store_first(to + kLanes, load_first(high.weights + tap * high.tap_stride, lane), lane);
    }
    sweep.weights = weights + lane;
    kernel(job, sweep);
  }
}

/// Returns whether a common window's tiles fit the job.
bool try_window(const nnp_depthwise& job, const Window& window) {
  // To write an element twice would spoil a residual that lies in y.
  if (job.taps != window.taps || job.stride != window.stride || job.dilation != 1 ||
      job.window_lines * job.taps > kMostWindowTaps || job.channels < kLanes ||
      job.epilogue.residual == job.epilogue.y) {
    return false;
  }
  const auto centre = [&](int64_t pixel) { return job.first + pixel * job.stride + job.taps / 2; };
  Sweep sweep{.begin = 0, .end = job.pixels};
  while (sweep.begin < sweep.end && centre(sweep.begin) < 0) ++sweep.begin;
  while (sweep.begin < sweep.end && centre(sweep.end - 1) >= job.x_width) --sweep.end;
  const SweepKernel kernel = cheapest_kernel(window, sweep.end - sweep.begin);
  if (kernel == nullptr) return false;
  sweep_channels(job, kernel, sweep);
  if (sweep.begin > 0) convolve_any(job, 0, sweep.begin);
  if (sweep.end < job.pixels) convolve_any(job, sweep.end, job.pixels);
  return true;
}

void convolve(const nnp_depthwise* job) {
  // Up to so many channels, half a vector that is computed twice costs more than wide ones save.
  constexpr int64_t kFewChannels = 128;
  const bool ends_in_half =
      job->channels < kFewChannels && nnp_padded_columns(job->channels) % kLanes != 0;
  if (kWideVectors && (job->channels < kLanes || ends_in_half)) {
    return kFallbackSet.depthwise->convolve(job);
  }
  for (const Window& window : kWindows) {
    if (try_window(*job, window)) return;
  }
  convolve_any(*job, 0, job->pixels);
}

}  // namespace

extern const nnp_depthwise_kernels kDepthwiseKernels = {convolve};

}  // namespace nnplay::NNP_ISA
