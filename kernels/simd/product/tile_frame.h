// What surrounds the inner loop of a product's tile, and is the same on every instruction set: the
// walk down the rows, the bias, the prefetches and the epilogue.
#pragma once

#include <algorithm>
#include <span>

#include "kernels/simd/epilogue.h"
#include "kernels/simd/product/product_tiles.h"
#include "schema/panels.h"

namespace nnplay::NNP_ISA {

inline constexpr int kPanelVectors = NNP_PANEL_WIDTH / kLanes;
/// A half panel's vectors. So many at the end of a tile's row can hang over the last column.
inline constexpr int kHalfPanelVectors = vectors_in(NNP_HALF_PANEL_WIDTH);

/// Makes the compiler hold `value` in a register and forget how it came about. What it would derive
/// from that knowledge ends on the stack, since a tile leaves no register free.
template <class Value>
void hide([[maybe_unused]] Value& value) {
  NNP_HINT(asm("" : "+r"(value)));
}

/// Stores the first `count` lanes of each row's end. All tiles share it, as the rare case.
[[gnu::noinline]] inline void store_ends(float* y, int64_t y_stride, std::span<const Vector> ends,
                                         int64_t count) {
#pragma GCC unroll 1
  for (auto end = ends.begin(); end != ends.end(); end += kHalfPanelVectors) {
    int v = 0;
    for (; v + 1 < kHalfPanelVectors && (v + 1) * kLanes <= count; ++v)
      store(y + v * kLanes, end[v]);
    store_first(y + v * kLanes, end[v], count - v * kLanes);
    y += y_stride;
  }
}

/// Calls `visit(r, row)` for each row of a tile, with one pointer that steps down them.
template <int kRows, class Float, class Visit>
[[gnu::always_inline]] inline void for_each_row(Float* row, int64_t stride, const Visit& visit) {
  // With one more lambda here, GCC would lose sight of the sums and keep them on the stack.
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
    hide(row);
    visit(r, row);
    row += stride;
  }
}

/// Memory that is brought into L2 a little at a time.
struct Stream {
  const char* at;
  int64_t step;

  /// With `kParts`, as many places are fetched, which lie `spacing` bytes apart.
  template <int kParts = 1>
  void advance(int64_t spacing = 0) {
    for (int part = 0; part < kParts; ++part) __builtin_prefetch(at + part * spacing, 0, 2);
    at += step;
  }

  /// On AMD's cores this keeps up with memory better.
  void advance_into_l1() {
    __builtin_prefetch(at);
    at += step;
  }
};

/// `Tile` derives from this, and adds `accumulate(strip, row, weights, upcoming)`.
template <class Tile, int kRows, int kColumns>
class TileFrame {
 public:
  [[gnu::flatten]] static void run(Strip& strip, int64_t begin, int64_t end) {
    Stream weights{strip.prefetch, std::min(strip.prefetch_step * kTermsPerPrefetch, kCacheLine)};
    Stream upcoming{strip.upcoming, strip.upcoming_step};
    for (int64_t row = begin; row < end; row += kRows) {
      Tile tile;
      tile.start(strip.epilogue, row + strip.rows_ahead);
      tile.accumulate(strip, row, weights, upcoming);
      tile.finish(strip, row);
    }
    strip.prefetch = weights.at;
    strip.upcoming = upcoming.at;
  }

 protected:
  static constexpr int kVectors = vectors_in(kColumns);
  static constexpr int kSums = kRows * kVectors;
  static constexpr bool kHalf = kColumns == NNP_HALF_PANEL_WIDTH;
  static constexpr int kWidth = kHalf ? NNP_HALF_PANEL_WIDTH : NNP_PANEL_WIDTH;
  /// The last whole panel and the half one after it.
  static constexpr bool kJoined = kColumns == kJoinedWidth;
  /// Several whole panels at once are so many streams, which the hardware prefetches by itself.
  static constexpr bool kFlat = kColumns >= 2 * kStripWidth;
  static constexpr bool kTall = kRows * kColumns > 4 * NNP_PANEL_WIDTH;
  /// Whether the tile is wide and tall enough to have load ports to spare for the next block.
  static constexpr bool kLooksAhead = !kFlat && kTall;
  /// Tall tiles mostly share a strip with others, and half a panel is short of load ports.
  static constexpr int kTermsPerPrefetch = kHalf ? kTermsPerUpcoming : kTall ? 2 : 1;

  Vector& sum(int r, int v) { return sums_[r * kVectors + v]; }

 private:
  friend Tile;
  TileFrame() = default;

  void start(const nnp_epilogue& epilogue, int64_t row) {
    unrolled<kVectors>([&](int v) {
      const Vector bias = epilogue.bias != nullptr
                              ? load_padded(epilogue.bias + v * kLanes, kColumns - v * kLanes)
                              : Vector(0.0F);
      unrolled<kRows>([&](int r) { sum(r, v) = bias; });
    });
    // The lines that `finish` needs for `row` arrive while the sums are computed.
    prefetch_rows(epilogue.y + row * epilogue.y_stride, epilogue.y_stride);
    if (epilogue.residual == nullptr) return;
    prefetch_rows(epilogue.residual + row * epilogue.residual_stride, epilogue.residual_stride);
  }

  static void prefetch_rows(const float* first, int64_t stride) {
    for_each_row<kRows>(first, stride, [](int, const float* row) {
      __builtin_prefetch(row);
      if (!kFlat && kColumns > NNP_PANEL_WIDTH) __builtin_prefetch(row + NNP_PANEL_WIDTH);
    });
  }

  void finish(const Strip& strip, int64_t row) {
    const nnp_epilogue& epilogue = strip.epilogue;
    constexpr int kWhole = kVectors - kHalfPanelVectors;
    const int64_t rest =
        kFlat ? kHalfPanelVectors * kLanes : strip.columns - int64_t{kWhole} * kLanes;
    if (epilogue.residual != nullptr) {
      const int64_t stride = epilogue.residual_stride;
      for_each_row<kRows>(epilogue.residual + row * stride, stride, [&](int r, const float* from) {
        unrolled<kWhole>([&](int v) { sum(r, v) += load(from + v * kLanes); });
        unrolled<kHalfPanelVectors>([&](int v) {
          sum(r, kWhole + v) += load_first(from + (kWhole + v) * kLanes, rest - v * kLanes);
        });
      });
    }
    activate_sums(epilogue.activation, sums_);
    const int64_t y_stride = epilogue.y_stride;
    float* y = epilogue.y + row * y_stride;
    if (rest == int64_t{kHalfPanelVectors} * kLanes) [[likely]] {
      store_vectors<kVectors>(y, y_stride);
      return;
    }
    store_vectors<kWhole>(y, y_stride);
    if constexpr (kWideVectors) {
      // Here it is not rare, and a mask makes it cheap.
      for_each_row<kRows>(y + kWhole * kLanes, y_stride,
                          [&](int r, float* to) { store_first(to, sum(r, kWhole), rest); });
      return;
    }
    Vector ends[kRows * kHalfPanelVectors];
    unrolled<kRows * kHalfPanelVectors>(
        [&](int i) { ends[i] = sum(i / kHalfPanelVectors, kWhole + i % kHalfPanelVectors); });
    store_ends(y + kWhole * kLanes, y_stride, ends, rest);
  }

  /// Stores the first `kCount` vectors of each row.
  template <int kCount>
  [[gnu::always_inline]] void store_vectors(float* y, int64_t y_stride) {
    for_each_row<kRows>(y, y_stride, [&](int r, float* to) {
      unrolled<kCount>([&](int v) { store(to + v * kLanes, sum(r, v)); });
    });
  }

  Vector sums_[kSums];
};

}  // namespace nnplay::NNP_ISA
