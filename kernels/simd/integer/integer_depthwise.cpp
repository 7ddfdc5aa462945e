// Depthwise convolution of bytes, a strip of eight or sixteen channels at a time.
//
// Bytes are widened to 16 bits and multiplied in pairs of taps, which is exact for any weights.
// They are taken as they are: what lies outside x reads as x_zero, and each sum starts below its
// offset by x_zero times its weights. The common windows slide along a row, so that each column of
// x is widened once. A general tile takes every other window, and the layers that have a residual.
#include "kernels/simd/integer/integer_depthwise.h"

#include <algorithm>
#include <array>

#include "kernels/simd/integer/integer_epilogue.h"

namespace nnplay::NNP_ISA {
namespace {

constexpr int kStripChannels = std::max<int>(NNP_HALF_PANEL_WIDTH, kLanes);
constexpr int kStripVectors = kStripChannels / kLanes;
static_assert(kStripVectors == std::tuple_size_v<PairSums>);

constexpr int16_t kNoWeights[kStripChannels] = {};

/// Some channels of a job. The last strip may step back over its neighbour, and so straddle
/// panels.
class Strip {
 public:
  Strip(const nnp_integer_depthwise& job, int64_t channel)
      : job_(job),
        channel_(channel),
        shift_(channel & (kStripChannels - 1)),
        low_(filter_of(channel - shift_)),
        high_(shift_ == 0 ? low_ : filter_of(channel - shift_ + kStripChannels)) {
    std::ranges::fill(outside_, static_cast<uint8_t>(job.x_zero));
  }

  int64_t channel() const { return channel_; }
  /// A pixel of x_zero.
  const uint8_t* outside() const { return outside_; }

  /// Of two taps, counted over the lines. A `first` of -1 stands for zeros.
  [[gnu::always_inline]] Pair weights(int64_t first, int64_t second) const {
    int16_t spare[2][2 * kStripChannels];
    return pair_weights(first < 0 ? kNoWeights : tap_weights(first, spare[0]),
                        tap_weights(second, spare[1]));
  }

  /// The offsets, less the sums of a window that lies outside x.
  PairSums start(PairSums outside_sums) const {
    const int32_t* offsets = job_.epilogue.offsets;
    for (int64_t i = 0; i < kStripVectors; ++i) {
      const Integers offset =
          offsets != nullptr ? load(offsets + channel_ + i * kLanes) : Integers(0);
      outside_sums[i] = offset - outside_sums[i];
    }
    return outside_sums;
  }

 private:
  struct Filter {
    const int16_t* weights;
    int64_t tap_stride;
  };

  Filter filter_of(int64_t channel) const {
    const int64_t panel = channel & -int64_t{NNP_PANEL_WIDTH};
    return {job_.weights + panel * job_.window_lines * job_.taps + (channel - panel),
            nnp_panel_width(job_.channels, panel)};
  }

  const int16_t* tap_weights(int64_t tap, int16_t* spare) const {
    if (shift_ == 0) [[likely]]
      return low_.weights + tap * low_.tap_stride;
    std::memcpy(spare, low_.weights + tap * low_.tap_stride, sizeof kNoWeights);
    for (int64_t at = 0; at < shift_; at += NNP_HALF_PANEL_WIDTH) {
      std::memcpy(spare + kStripChannels + at, high_.weights + tap * high_.tap_stride + at,
                  NNP_HALF_PANEL_WIDTH * sizeof(int16_t));
    }
    return spare + shift_;
  }

  const nnp_integer_depthwise& job_;
  int64_t channel_;
  int64_t shift_;
  Filter low_;
  Filter high_;
  uint8_t outside_[kStripChannels];
};

PairSums no_sums() {
  PairSums sums;
  sums.fill(Integers(0));
  return sums;
}

/// The epilogue whose first pixel is `pixel` of a row.
nnp_integer_epilogue epilogue_at(const nnp_integer_depthwise& job, int64_t row, int64_t pixel) {
  nnp_integer_epilogue epilogue = job.epilogue;
  const int64_t size = epilogue.scales != nullptr ? 1 : sizeof(int32_t);
  epilogue.y = static_cast<uint8_t*>(epilogue.y) +
               (row * job.y_row_stride + pixel * epilogue.y_stride) * size;
  if (epilogue.residual != nullptr) {
    epilogue.residual += row * job.residual_row_stride + pixel * epilogue.residual_stride;
  }
  return epilogue;
}

// ---- Any window, at the price of widening each byte for every tap that falls on it ----

constexpr int kAnyTilePixels = 8;

/// A tap of a tile's first pixel.
struct Tap {
  /// Null if it is outside x.
  const uint8_t* line;
  int64_t at;
};

[[gnu::flatten]] void convolve_any_tile(const nnp_integer_depthwise& job, const Strip& strip,
                                        const PairSums& start, int64_t row, int64_t first) {
  const int64_t pixels = std::min<int64_t>(kAnyTilePixels, job.pixels - first);
  const int64_t left = job.first + first * job.stride;
  const uint64_t end = std::clamp<int64_t>(
      left + (pixels - 1) * job.stride + (job.taps - 1) * job.dilation + 1, 0, job.x_width);
  const auto read = [&](const Tap& tap, int pixel) {
    const int64_t at = tap.at + pixel * job.stride;
    const bool inside = tap.line != nullptr && static_cast<uint64_t>(at) < end;
    return load_term(inside ? tap.line + at * job.x_stride + strip.channel() : strip.outside());
  };
  const uint8_t* const* line = job.lines + row * job.window_lines;
  int64_t along = 0;
  const auto next_tap = [&] {
    const Tap tap{*line, left + along * job.dilation};
    if (++along == job.taps) {
      along = 0;
      ++line;
    }
    return tap;
  };

  PairSums sums[kAnyTilePixels];
  unrolled<kAnyTilePixels>([&](int pixel) { sums[pixel] = start; });
  const int64_t taps = job.window_lines * job.taps;
  for (int64_t tap = -(taps % 2); tap < taps; tap += 2) {
    const Pair weights = strip.weights(tap, tap + 1);
    const Tap one = tap < 0 ? Tap{} : next_tap();
    const Tap other = next_tap();
    unrolled<kAnyTilePixels>([&](int pixel) {
      add_products(sums[pixel], pair_terms(read(one, pixel), read(other, pixel)), weights);
    });
  }

  int32_t stored[kAnyTilePixels * kStripChannels];
  unrolled<kAnyTilePixels * kStripVectors>([&](int i) {
    store(stored + ptrdiff_t{i} * kLanes, sums[i / kStripVectors][i % kStripVectors]);
  });
  IntegerEpilogue(epilogue_at(job, row, 0))
      .finish_stored(stored, kStripChannels, first, pixels, strip.channel(), kStripChannels);
}

void convolve_any(const nnp_integer_depthwise& job, int64_t channel) {
  const Strip strip(job, channel);
  const Term zero = load_term(strip.outside());
  PairSums outside_sums = no_sums();
  const int64_t taps = job.window_lines * job.taps;
  for (int64_t tap = -(taps % 2); tap < taps; tap += 2) {
    add_products(outside_sums, pair_terms(zero, zero), strip.weights(tap, tap + 1));
  }
  const PairSums start = strip.start(outside_sums);
  for (int64_t row = 0; row < job.rows; ++row) {
    for (int64_t first = 0; first < job.pixels; first += kAnyTilePixels) {
      convolve_any_tile(job, strip, start, row, first);
    }
  }
}

// ---- The common windows ----

/// Hides a value from the compiler, which would keep a version for each unrolled use on the stack.
template <class T>
[[gnu::always_inline]] inline T running(T value) {
  NNP_HINT(asm volatile("" : "+r"(value)));
  return value;
}

/// A window of odd sides that slides along a row, over `kStrips` neighbouring strips. Each column
/// of x is added to the sums of all the pixels that it falls under. Its lines pair up, and the last
/// one pairs with the column before.
template <int kLines, int kTaps, int kStride, int kStrips>
class Slider {
 public:
  /// The job has no dilation, and its lines start `x_offset` further on.
  [[gnu::flatten]] static void convolve(const nnp_integer_depthwise& job, int64_t x_offset,
                                        int64_t channel) {
    const Slider slider(job, x_offset, channel);
    for (int64_t row = 0; row < job.rows; ++row) slider.convolve_row(job, row);
  }

 private:
  static constexpr int kVectors = kStrips * kStripVectors;
  /// Those that fill a register with bytes.
  static constexpr int kPixels = kByteVectors / kVectors;
  /// The pixels that have begun when one is complete.
  static constexpr int kBegun = (kTaps - 1) / kStride;
  static constexpr int kLinePairs = kLines / 2;

  /// What a strip's pixels share.
  struct Filter {
    Pair column_weights[kLinePairs * kTaps];
    Pair last_weights[kTaps / 2 + 1];
    PairSums start;
  };

  /// A place in a row.
  struct Cursor {
    /// The next column, and the next bytes of each line that lie inside x.
    int64_t at;
    int64_t width;
    const Filter* filters;
    const uint8_t* x[kLines];
    int64_t x_stride[kLines];
    /// The last line of the column before.
    Term last[kStrips];
    /// The first is the next pixel's.
    PairSums sums[kStrips][kBegun + 1];
  };

  Slider(const nnp_integer_depthwise& job, int64_t x_offset, int64_t channel)
      : round_(job.epilogue.zero, job.epilogue.low, job.epilogue.high),
        first_(job.first - (kStride - 1)),
        x_offset_(x_offset + channel + std::clamp<int64_t>(first_, 0, job.x_width) * job.x_stride) {
    makes_bytes_ = job.epilogue.scales != nullptr;
    const int64_t size = makes_bytes_ ? 1 : sizeof(int32_t);
    y_ = static_cast<uint8_t*>(job.epilogue.y) + channel * size;
    y_stride_ = job.epilogue.y_stride * size;
    y_row_stride_ = job.y_row_stride * size;
    for (int64_t i = 0; makes_bytes_ && i < kVectors; ++i)
      scales_[i] = load(job.epilogue.scales + channel + i * kLanes);
    std::ranges::fill(outside_, static_cast<uint8_t>(job.x_zero));
    const Term zero = load_term(outside_);
    unrolled<kStrips>([&](int index) {
      const Strip strip(job, channel + int64_t{index} * kStripChannels);
      Filter& filter = filters_[index];
      PairSums outside_sums = no_sums();
      const auto take = [&](int first, int second) {
        const Pair weights = strip.weights(first, second);
        add_products(outside_sums, pair_terms(zero, zero), weights);
        return weights;
      };
      unrolled<kLinePairs * kTaps>([&](int i) {
        const int tap = i / kTaps * 2 * kTaps + i % kTaps;
        filter.column_weights[i] = take(tap, tap + kTaps);
      });
      unrolled<kTaps / 2 + 1>([&](int i) {
        const int tap = (kLines - 1) * kTaps + 2 * i;
        filter.last_weights[i] = take(i == 0 ? -1 : tap - 1, tap);
      });
      filter.start = strip.start(outside_sums);
    });
  }

  [[gnu::flatten, gnu::noinline]] void convolve_row(const nnp_integer_depthwise& job,
                                                    int64_t row) const {
    Cursor cursor;
    begin(cursor, job, row);
    uint8_t* y = y_ + row * y_row_stride_;
    int64_t left = job.pixels;
    for (; left >= kPixels; left -= kPixels) finish<kPixels>(cursor, y);
    for (; left > 0; --left) finish<1>(cursor, y);
  }

  void begin(Cursor& cursor, const nnp_integer_depthwise& job, int64_t row) const {
    cursor.at = first_;
    cursor.filters = filters_;
    cursor.width = job.x_width;
    unrolled<kLines>([&](int i) {
      const uint8_t* line = job.lines[row * kLines + i];
      cursor.x[i] = line != nullptr ? line + x_offset_ : outside_;
      cursor.x_stride[i] = line != nullptr ? job.x_stride : 0;
    });
    unrolled<kStrips>([&](int strip) {
      cursor.last[strip] = load_term(outside_);
      unrolled<kBegun + 1>([&](int i) { cursor.sums[strip][i] = filters_[strip].start; });
    });
    // The compiler drops what goes into these pixels, which lie before the first.
    Integers unused[kVectors];
    unrolled<kBegun>([&](int) { complete_pixel(cursor, unused); });
  }

  template <int kCount>
  void finish(Cursor& cursor, uint8_t*& y) const {
    Integers sums[kCount * kVectors];
    unrolled<kCount>([&](int pixel) { complete_pixel(cursor, sums + pixel * kVectors); });
    const int64_t y_stride = y_stride_;
    const auto for_each_pixel = [&](const auto& visit) {
      unrolled<kCount>([&](int pixel) {
        visit(pixel * kVectors);
        y = running(y + y_stride);
      });
    };
    if (makes_bytes_) [[likely]] {
      const auto steps = [&](int i) {
        return to_floats(sums[i % (kCount * kVectors)]) * scales_[i % kVectors];
      };
      const Bytes bytes = round_(steps(0), steps(1), steps(2), steps(3));
      for_each_pixel([&](int first) { store_part<kVectors>(y, bytes, first); });
    } else {
      for_each_pixel([&](int first) {
        unrolled<kVectors>([&](int i) {
          store(reinterpret_cast<int32_t*>(y) + ptrdiff_t{i} * kLanes, sums[first + i]);
        });
      });
    }
  }

  void complete_pixel(Cursor& cursor, Integers* complete) const {
    unrolled<kStride>([&](int i) { add_column(cursor, kTaps - kStride + i); });
    unrolled<kStrips>([&](int strip) {
      PairSums* sums = cursor.sums[strip];
      unrolled<kStripVectors>([&](int i) { complete[strip * kStripVectors + i] = sums[0][i]; });
      unrolled<kBegun>([&](int i) { sums[i] = sums[i + 1]; });
    });
  }

  /// The column lies under `first_tap` of the next pixel.
  void add_column(Cursor& cursor, int first_tap) const {
    Term terms[kStrips][kLines];
    if (static_cast<uint64_t>(cursor.at) < static_cast<uint64_t>(cursor.width)) [[likely]] {
      unrolled<kLines>([&](int line) {
        unrolled<kStrips>([&](int strip) {
          terms[strip][line] = load_term(cursor.x[line] + ptrdiff_t{strip} * kStripChannels);
        });
        cursor.x[line] = running(cursor.x[line] + cursor.x_stride[line]);
      });
    } else {
      unrolled<kStrips * kLines>(
          [&](int i) { terms[i / kLines][i % kLines] = load_term(outside_); });
    }
    cursor.at = running(cursor.at + 1);
    // Weights that the compiler knew to be the same would be moved to the stack and back.
    cursor.filters = running(cursor.filters);
    unrolled<kStrips>([&](int strip) {
      if (first_tap == kTaps - 1) cursor.sums[strip][kBegun] = cursor.filters[strip].start;
      add_terms(cursor.filters[strip], terms[strip], cursor.last[strip], first_tap,
                cursor.sums[strip]);
      cursor.last[strip] = terms[strip][kLines - 1];
    });
  }

  static void add_terms(const Filter& filter, const Term* terms, Term last, int first_tap,
                        PairSums* sums) {
    const auto for_each_pixel = [&](const auto& visit) {
      unrolled<kBegun + 1>([&](int pixel) {
        if (first_tap >= pixel * kStride) visit(sums[pixel], first_tap - pixel * kStride);
      });
    };
    unrolled<kLinePairs>([&](int i) {
      const Pair pair = pair_terms(terms[ptrdiff_t{2} * i], terms[2 * i + 1]);
      for_each_pixel([&](PairSums& sum, int tap) {
        add_products(sum, pair, filter.column_weights[i * kTaps + tap]);
      });
    });
    const Pair pair = pair_terms(last, terms[kLines - 1]);
    for_each_pixel([&](PairSums& sum, int tap) {
      if (tap == 0) {
        add_second_products(sum, pair, filter.last_weights[0]);
      } else if (tap % 2 == 0) {
        add_products(sum, pair, filter.last_weights[tap / 2]);
      }
    });
  }

  Filter filters_[kStrips];
  ByteRounder round_;
  bool makes_bytes_;
  Vector scales_[kVectors];
  /// In bytes, as are the strides.
  uint8_t* y_;
  int64_t y_stride_;
  int64_t y_row_stride_;
  /// The column at which a row starts, and where in its line the first that is inside x lies.
  int64_t first_;
  int64_t x_offset_;
  uint8_t outside_[kStrips * kStripChannels];
};

using SliderKernel = void (*)(const nnp_integer_depthwise&, int64_t x_offset, int64_t channel);

struct Window {
  int side;
  int stride;
  int channels;
  SliderKernel kernel;
};

template <int kSide, int kStride, int kStrips>
constexpr Window kWindow = {kSide, kStride, kStrips* kStripChannels,
                            Slider<kSide, kSide, kStride, kStrips>::convolve};

/// The wider come first.
constexpr Window kWindows[] = {kWindow<3, 1, 2>, kWindow<3, 2, 2>, kWindow<3, 1, 1>,
                               kWindow<3, 2, 1>, kWindow<5, 1, 1>, kWindow<5, 2, 1>,
                               kWindow<7, 1, 1>};

bool fits(const Window& window, const nnp_integer_depthwise& job) {
  return job.window_lines == window.side && job.taps == window.side && job.stride == window.stride;
}

void slide(const nnp_integer_depthwise& job, int64_t x_offset) {
  int64_t channel = 0;
  for (const Window& window : kWindows) {
    if (!fits(window, job)) continue;
    for (; channel + window.channels <= job.channels; channel += window.channels) {
      window.kernel(job, x_offset, channel);
    }
    if (window.channels == kStripChannels && channel < job.channels) {
      window.kernel(job, x_offset, job.channels - kStripChannels);
    }
  }
}

/// Pixels that are a dilation apart share their columns, and make a job with no dilation.
void slide_dilated(const nnp_integer_depthwise& job) {
  const int64_t spacing = job.dilation;
  const auto count = [&](int64_t first, int64_t end) {
    return (end - first + spacing - 1) / spacing;
  };
  for (int64_t pixel = 0; pixel < std::min(spacing, job.pixels); ++pixel) {
    const int64_t first = job.first + pixel * job.stride;
    const int64_t phase = (first % spacing + spacing) % spacing;
    nnp_integer_depthwise part = job;
    part.pixels = count(pixel, job.pixels);
    part.x_width = count(phase, job.x_width);
    part.x_stride *= part.x_width > 1 ? spacing : 0;
    part.first = (first - phase) / spacing;
    part.dilation = 1;
    part.epilogue = epilogue_at(job, 0, pixel);
    part.epilogue.y_stride *= part.pixels > 1 ? spacing : 0;
    slide(part, part.x_width > 0 ? phase * job.x_stride : 0);
  }
}

}  // namespace

void convolve_integer_depthwise(const nnp_integer_depthwise* job) {
  // To write an element twice would spoil a residual that lies in y.
  const bool spoils =
      job->channels % kStripChannels != 0 && job->epilogue.residual == job->epilogue.y;
  if (job->channels < kStripChannels || spoils)
    return kFallbackSet.integer->convolve_depthwise(job);
  const bool slides =
      job->epilogue.residual == nullptr &&
      std::ranges::any_of(kWindows, [&](const Window& window) { return fits(window, *job); });
  if (slides) return job->dilation == 1 ? slide(*job, 0) : slide_dilated(*job);
  for (int64_t channel = 0; channel < job->channels; channel += kStripChannels) {
    convolve_any(*job, std::min(channel, job->channels - kStripChannels));
  }
}

}  // namespace nnplay::NNP_ISA
