// The tiles of a depthwise convolution: some neighbouring pixels by one vector of channels.
//
// The sums of a tile stay in registers through all the taps. The common windows have tiles in which
// each input pixel is loaded once per line and serves every tap that falls on it. A general tile
// takes every other window, and the pixels that the others leave. Both add in the same order.
#pragma once

#include <algorithm>

#include "kernels/depthwise.h"
#include "kernels/simd/epilogue.h"
#include "schema/panels.h"

namespace nnplay::NNP_ISA {

static_assert(NNP_PANEL_WIDTH % kLanes == 0, "a vector must not straddle two panels");

template <nnp_sources kKind>
int64_t sources_of(const nnp_depthwise& job) {
  return kKind == NNP_SOURCES_OWN ? 1 : 1 + job.more_sources;
}

/// Source j of the vector of outputs that starts at `channel`.
template <nnp_sources kKind>
struct Source {
  Source(const nnp_depthwise& job, int64_t channel, int64_t j)
      : offset(kKind == NNP_SOURCES_ALL ? j * job.source_stride : channel ^ (j & -int64_t{kLanes})),
        swap(static_cast<int>(j % kLanes)) {}

  template <class Load>
  [[gnu::always_inline]] Vector read(const float* from, const Load& load_lanes) const {
    if constexpr (kKind == NNP_SOURCES_ALL) return broadcast(from);
    if constexpr (kKind == NNP_SOURCES_GROUP) return swap(load_lanes(from));
    return load_lanes(from);
  }

  /// In a pixel.
  int64_t offset;
  LaneSwap swap;
};

/// Where the first weight of a channel lies, and how far apart its others are.
struct Filter {
  const float* weights;
  int64_t row_stride;
};

inline int64_t weight_rows(const nnp_depthwise& job) {
  return job.window_lines * job.taps * (1 + job.more_sources);
}

inline Filter filter_of(const nnp_depthwise& job, int64_t channel) {
  const int64_t panel = channel & -int64_t{NNP_PANEL_WIDTH};
  return {job.weights + panel * weight_rows(job) + (channel - panel),
          nnp_panel_width(job.channels, panel)};
}

inline Vector bias_of(const nnp_depthwise& job, int64_t channel, int64_t count = kLanes) {
  return job.epilogue.bias != nullptr ? load_padded(job.epilogue.bias + channel, count)
                                      : Vector(0.0F);
}

// ---- Any window, at the price of a load for each multiplication ----

/// Enough sums to keep the multipliers busy.
inline constexpr int kAnyTilePixels = 8;

/// Computes `pixels` from `first` on, for a whole vector of channels or for all that are left.
template <nnp_sources kKind, bool kWhole>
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
    for (int64_t j = 0; j < sources_of<kKind>(job); ++j) {
      const Source<kKind> source(job, channel, j);
      for (int64_t tap = 0; tap < job.taps; ++tap) {
        const int64_t term = (line * job.taps + tap) * sources_of<kKind>(job) + j;
        const Vector weight = load_padded(filter.weights + term * filter.row_stride, count);
        unrolled<kAnyTilePixels>([&](int pixel) {
          const int64_t at = start + tap * job.dilation + pixel * job.stride;
          if (static_cast<uint64_t>(at) >= end) return;
          const Vector input = source.read(x + at * job.x_stride + source.offset, read);
          sums[pixel] = fma(input, weight, sums[pixel]);
        });
      }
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
template <nnp_sources kKind>
void convolve_any(const nnp_depthwise& job, int64_t begin, int64_t end) {
  for (int64_t row = 0; row < job.rows; ++row) {
    for (int64_t first = begin; first < end; first += kAnyTilePixels) {
      const int64_t pixels = std::min<int64_t>(kAnyTilePixels, end - first);
      int64_t channel = 0;
      for (; channel + kLanes <= job.channels; channel += kLanes) {
        convolve_any_tile<kKind, true>(job, row, first, pixels, channel);
      }
      if (channel < job.channels) convolve_any_tile<kKind, false>(job, row, first, pixels, channel);
    }
  }
}

// ---- The common windows ----

/// What a sweep covers in each row. No window hangs over either end of x by more than half.
struct Sweep {
  int64_t begin;
  int64_t end;
  /// Added to each line.
  int64_t x_offset;
  /// Whole vectors of channels, with their weights in panels of the full width.
  int64_t channel;
  int64_t channels;
  const float* weights;
};

template <nnp_sources kKind, int kTaps, int kStride, int kPixels>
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
          const int64_t offset = start * job.x_stride + sweep.x_offset;
          const int64_t sources = sources_of<kKind>(job);
          const int64_t line_floats = sources * kTaps * NNP_PANEL_WIDTH;
          const float* weights = sweep.weights + (lane & (NNP_PANEL_WIDTH - 1)) +
                                 lane / NNP_PANEL_WIDTH * job.window_lines * line_floats;
          Tile tile(bias_of(job, channel));
          const float* const* line = lines;
          do {
            for (int64_t j = *line != nullptr ? 0 : sources; j < sources; ++j) {
              const Source<kKind> source(job, channel, j);
              if (kKind == NNP_SOURCES_ALL) prefetch_below(job, *line + (offset + source.offset));
              tile.add_line(source, *line + (offset + source.offset), job.x_stride,
                            weights + j * NNP_PANEL_WIDTH, sources * NNP_PANEL_WIDTH, start, room);
            }
            weights += line_floats;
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

  /// A first layer's x comes from memory, in more streams than the hardware follows.
  static void prefetch_below(const nnp_depthwise& job, const float* x) {
    const float* below = x + 2 * job.x_width * job.x_stride;
    __builtin_prefetch(below);
    if (kPixels * kStride > 16) __builtin_prefetch(below + 16 * job.x_stride);
  }

  explicit Tile(Vector bias) {
    unrolled<kPixels>([&](int pixel) { sums_[pixel] = bias; });
  }

  /// x is pixel `start` of a line, which ends `room` pixels further on.
  void add_line(const Source<kKind>& source, const float* x, int64_t x_stride, const float* weights,
                int64_t tap_stride, int64_t start, int64_t room) {
    Vector taps[kTaps];
    unrolled<kTaps>([&](int tap) { taps[tap] = load(weights + tap * tap_stride); });
    // Hidden from the compiler, which would otherwise keep every test and offset on the stack.
    NNP_HINT(asm volatile("" : "+r"(start), "+r"(room)));
#pragma GCC unroll 64
    for (int at = 0; at < kSpan; ++at) {
      if (at % 2 == 0 && at > 0) {
        x += 2 * x_stride;
        NNP_HINT(asm("" : "+r"(x)));
      }
      if ((at < kEdge && start < -at) || (at >= kSpan - kEdge && room <= at)) continue;
      const Vector input = source.read(x + at % 2 * x_stride, load_once);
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
        NNP_HINT(asm("" : "+r"(residual)));
      });
    }
    activate_sums(epilogue.activation, sums_);
    const int64_t y_stride = epilogue.y_stride;
    float* y = epilogue.y + row * job.y_row_stride + first * y_stride + channel;
    unrolled<kPixels>([&](int pixel) {
      store(y, sums_[pixel]);
      y += y_stride;
      NNP_HINT(asm("" : "+r"(y)));
    });
  }

  Vector sums_[kPixels];
};

}  // namespace nnplay::NNP_ISA
