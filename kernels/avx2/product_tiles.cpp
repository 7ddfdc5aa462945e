// The product's micro-kernels for AVX2 and FMA.
//
// The main tile is 6 x 16: of the 16 registers, 12 hold sums, 2 a row of the panel and 1 an element
// of a. Each row of the panel then costs 8 loads and 12 multiply-adds, and the multipliers set the
// pace. Every tile adds an element's terms in the same order.
#include "kernels/simd/product_tiles.h"

#include <algorithm>

#include "kernels/simd/epilogue.h"
#include "schema/panels.h"

namespace nnplay::avx2 {
namespace {

constexpr int kPanelVectors = NNP_PANEL_WIDTH / kLanes;

/// Hides the loop's own instructions behind the multiply-adds.
constexpr int kUnroll = kTermsPerUpcoming;

/// Makes the compiler hold `value` in a register and forget how it came about. What it would derive
/// from that knowledge ends on the stack, since a tile leaves no register free.
template <class Value>
void hide(Value& value) {
  asm("" : "+r"(value));
}

/// Stores the first `count` lanes of a vector for each row. All tiles share it, as the rare case.
[[gnu::noinline]] void store_ends(float* y, int64_t y_stride, std::span<const Vector> ends,
                                  int64_t count) {
#pragma GCC unroll 1
  for (const Vector& end : ends) {
    store_first(y, end, count);
    y += y_stride;
  }
}

/// Calls `visit(r, row)` for each row of a tile, with one pointer that steps down them.
template <int kRows, class Float, class Visit>
void for_each_row(Float* row, int64_t stride, const Visit& visit) {
  unrolled<kRows>([&](int r) {
    hide(row);
    visit(r, row);
    row += stride;
  });
}

/// Memory that is brought into L2 a little at a time.
struct Stream {
  const char* at;
  int64_t step;

  void advance() {
    _mm_prefetch(at, _MM_HINT_T1);
    at += step;
  }
};

template <int kRows, int kVectors>
class Tile {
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

 private:
  static constexpr int kSums = kRows * kVectors;
  static constexpr int kWidth = kVectors == 1 ? NNP_NARROW_PANEL_WIDTH : NNP_PANEL_WIDTH;
  /// The last whole panel and the narrow one after it.
  static constexpr bool kJoined = kVectors == kPanelVectors + 1;
  /// Several whole panels at once are so many streams, which the hardware prefetches by itself.
  static constexpr bool kFlat = kVectors >= 2 * kPanelVectors;
  /// Whether the tile is wide and tall enough to have load ports to spare for the next block.
  static constexpr bool kLooksAhead = !kFlat && kSums > 8;
  /// Tall tiles mostly share a panel with others, and a narrow one is short of load ports.
  static constexpr int kTermsPerPrefetch = kVectors == 1 ? kUnroll : kSums > 8 ? 2 : 1;

  void start(const nnp_epilogue& epilogue, int64_t row) {
    unrolled<kVectors>([&](int v) {
      const Vector bias =
          epilogue.bias != nullptr ? load(epilogue.bias + v * kLanes) : Vector(0.0F);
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
      if (kJoined) __builtin_prefetch(row + NNP_PANEL_WIDTH);
    });
  }

  /// Adds column k + u of a times the panels' row at b, whose parts are `panel_stride` apart.
  void add_term(const float* const (&a)[kRows], int64_t& k, int u, const float* b,
                int64_t panel_stride) {
    const auto element_of = [&](int r) {
      // Otherwise each pointer is stepped apart, or k + u is worked out by an instruction.
      hide(k);
      return _mm256_broadcast_ss(a[r] + k + u);
    };
    const auto weights = [&](int v) {
      return load(b + v / kPanelVectors * panel_stride + v % kPanelVectors * kLanes);
    };
    // Whichever operand has fewer vectors stays in registers while the other passes through one.
    if constexpr (!kFlat) {
      constexpr int kHeld = std::min(kVectors, kPanelVectors);
      Vector held[kHeld];
      unrolled<kHeld>([&](int v) { held[v] = weights(v); });
      unrolled<kRows>([&](int r) {
        const Vector element = element_of(r);
        unrolled<kHeld>([&](int v) { add(r, v, element, held[v]); });
        if constexpr (kJoined) add(r, kHeld, element, b + panel_stride);
      });
    } else {
      Vector held[kRows];
      unrolled<kRows>([&](int r) { held[r] = element_of(r); });
      unrolled<kVectors>([&](int v) {
        const Vector weight = weights(v);
        unrolled<kRows>([&](int r) { add(r, v, held[r], weight); });
      });
    }
  }

  /// In assembly, since with the intrinsic GCC moves sums from register to register and spills
  /// some.
  void add(int r, int v, __m256 element, __m256 weight) {
    __m256 total = sum(r, v);
    asm volatile("vfmadd231ps %2, %1, %0" : "+x"(total) : "x"(element), "x"(weight));
    sum(r, v) = total;
  }

  /// With the weights left in memory: if they took the last register, GCC would move sums again.
  void add(int r, int v, __m256 element, const float* weights) {
    __m256 total = sum(r, v);
    asm volatile("vfmadd231ps %2, %1, %0"
                 : "+x"(total)
                 : "x"(element), "m"(*reinterpret_cast<const __m256_u*>(weights)));
    sum(r, v) = total;
  }

  void accumulate(const Strip& strip, int64_t row, Stream& weights, Stream& upcoming) {
    const float* b = strip.b;
    int64_t panel_stride = strip.panel_stride;
    const float* const* pointers = strip.a + row;
    int64_t end = strip.a_offset + strip.run_length;
    if (strip.runs == 0) return;
    for (int64_t run = strip.runs;; end += strip.run_stride, pointers += strip.pointer_stride) {
      const float* a[kRows];
      unrolled<kRows>([&](int r) {
        const float* pointer = pointers[r];
        hide(pointer);
        a[r] = pointer;
      });
      int64_t k = end - strip.run_length;
      const auto add_next_term = [&](int u) {
        add_term(a, k, u, b, panel_stride);
        b += kWidth;
        // The rows of a narrow panel are closer together.
        if (kJoined) panel_stride -= NNP_PANEL_WIDTH - NNP_NARROW_PANEL_WIDTH;
      };
      for (const int64_t last = end - kUnroll; k <= last; k += kUnroll) {
#pragma GCC unroll kUnroll
        for (int u = 0; u < kUnroll; ++u) {
          if (!kFlat && u % kTermsPerPrefetch == 0) weights.advance();
          if (kLooksAhead && u == 1) upcoming.advance();
          add_next_term(u);
        }
      }
#pragma GCC unroll 1
      for (; k < end; ++k) add_next_term(0);
      if (--run == 0) return;
    }
  }

  void finish(const Strip& strip, int64_t row) {
    const nnp_epilogue& epilogue = strip.epilogue;
    // Only the last vector of each row can hang over the last column.
    constexpr int kLast = kVectors - 1;
    const int64_t rest = kFlat ? kLanes : strip.columns - int64_t{kLast} * kLanes;
    if (epilogue.residual != nullptr) {
      const int64_t stride = epilogue.residual_stride;
      for_each_row<kRows>(epilogue.residual + row * stride, stride, [&](int r, const float* from) {
        unrolled<kLast>([&](int v) { sum(r, v) += load(from + v * kLanes); });
        sum(r, kLast) += load_first(from + kLast * kLanes, rest);
      });
    }
    activate_sums(epilogue.activation, sums_);
    const int64_t y_stride = epilogue.y_stride;
    float* y = epilogue.y + row * y_stride;
    if (rest == kLanes) [[likely]] {
      store_vectors<kVectors>(y, y_stride);
      return;
    }
    store_vectors<kLast>(y, y_stride);
    Vector ends[kRows];
    unrolled<kRows>([&](int r) { ends[r] = sum(r, kLast); });
    store_ends(y + kLast * kLanes, y_stride, ends, rest);
  }

  /// Stores the first `kCount` vectors of each row.
  template <int kCount>
  void store_vectors(float* y, int64_t y_stride) {
    for_each_row<kRows>(y, y_stride, [&](int r, float* to) {
      unrolled<kCount>([&](int v) { store(to + v * kLanes, sum(r, v)); });
    });
  }

  Vector& sum(int r, int v) { return sums_[r * kVectors + v]; }

  Vector sums_[kSums];
};

constexpr TileKernel kWideTiles[] = {Tile<1, 2>::run, Tile<2, 2>::run, Tile<3, 2>::run,
                                     Tile<4, 2>::run, Tile<5, 2>::run, Tile<6, 2>::run};
// Eight sums keep two multipliers with a latency of four busy; more rows would spill pointers.
constexpr TileKernel kNarrowTiles[] = {Tile<1, 1>::run, Tile<2, 1>::run, Tile<3, 1>::run,
                                       Tile<4, 1>::run, Tile<5, 1>::run, Tile<6, 1>::run,
                                       Tile<7, 1>::run, Tile<8, 1>::run};
constexpr TileKernel kJoinedTiles[] = {Tile<1, 3>::run, Tile<2, 3>::run, Tile<3, 3>::run,
                                       Tile<4, 3>::run};
constexpr FlatTile kFlatTiles[] = {
    {Tile<1, 8>::run, 4}, {Tile<2, 4>::run, 2}, {Tile<3, 4>::run, 2}};

}  // namespace

constinit const ProductTiles kProductTiles = {kWideTiles, kNarrowTiles, kJoinedTiles, kFlatTiles};

}  // namespace nnplay::avx2
