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

/// The epilogue of a tile that hangs over the last column, shared by all since it is the rare case.
[[gnu::noinline]] void finish_ragged(const Strip& strip, int64_t first_row, int rows,
                                     const Vector* sums) {
  const int vectors = strip.columns > kLanes ? 2 : 1;
  const nnp_epilogue epilogue = strip.epilogue;
  const int64_t whole = (vectors - 1) * kLanes;
  const int64_t rest = strip.columns - whole;
#pragma GCC unroll 1
  for (int64_t row = first_row; row < first_row + rows; ++row, sums += vectors) {
    Vector ends[2] = {sums[0], sums[vectors - 1]};
    if (epilogue.residual != nullptr) {
      const float* residual = epilogue.residual + row * epilogue.residual_stride;
      if (whole > 0) ends[0] += load(residual);
      ends[1] += load_first(residual + whole, rest);
    }
    activate_sums(epilogue.activation, ends);
    float* y = epilogue.y + row * epilogue.y_stride;
    if (whole > 0) store(y, ends[0]);
    store_first(y + whole, ends[1], rest);
  }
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
  /// Several panels at once are so many streams, which the hardware prefetches by itself.
  static constexpr bool kOnePanel = kVectors <= kPanelVectors;
  /// Tall tiles mostly share a panel with others, and a narrow one is short of load ports.
  static constexpr int kTermsPerPrefetch = kVectors == 1 ? kUnroll : kRows > 4 ? 2 : 1;

  void start(const nnp_epilogue& epilogue, int64_t row) {
    unrolled<kVectors>([&](int v) {
      const Vector bias =
          epilogue.bias != nullptr ? load(epilogue.bias + v * kLanes) : Vector(0.0F);
      unrolled<kRows>([&](int r) { sums_[r * kVectors + v] = bias; });
    });
    // The lines that `finish` needs for `row` arrive while the sums are computed.
    const float* y = epilogue.y + row * epilogue.y_stride;
    unrolled<kRows>([&](int r) { __builtin_prefetch(y + r * epilogue.y_stride); });
    if (epilogue.residual == nullptr) return;
    const float* residual = epilogue.residual + row * epilogue.residual_stride;
    unrolled<kRows>([&](int r) { __builtin_prefetch(residual + r * epilogue.residual_stride); });
  }

  /// Adds column k of a times the row of the panels at b.
  void add_term(const float* const (&a)[kRows], int64_t k, const float* b, int64_t panel_stride) {
    const auto weights = [&](int v) {
      return load(b + v / kPanelVectors * panel_stride + v % kPanelVectors * kLanes);
    };
    // Whichever operand has fewer vectors stays in registers while the other passes through one.
    Vector held[kOnePanel ? kVectors : kRows];
    if constexpr (kOnePanel) {
      unrolled<kVectors>([&](int v) { held[v] = weights(v); });
      unrolled<kRows>([&](int r) {
        const Vector element = _mm256_broadcast_ss(a[r] + k);
        unrolled<kVectors>([&](int v) { add(r, v, element, held[v]); });
      });
    } else {
      unrolled<kRows>([&](int r) { held[r] = _mm256_broadcast_ss(a[r] + k); });
      unrolled<kVectors>([&](int v) {
        const Vector weight = weights(v);
        unrolled<kRows>([&](int r) { add(r, v, held[r], weight); });
      });
    }
  }

  /// In assembly, since with the intrinsic GCC moves sums from register to register and spills
  /// some.
  void add(int r, int v, __m256 element, __m256 weight) {
    __m256 sum = sums_[r * kVectors + v];
    asm volatile("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(element), "x"(weight));
    sums_[r * kVectors + v] = sum;
  }

  void accumulate(const Strip& strip, int64_t row, Stream& weights, Stream& upcoming) {
    const float* b = strip.b;
    const float* const* pointers = strip.a + row;
    int64_t end = strip.a_offset + strip.run_length;
    if (strip.runs == 0) return;
    const float* a[kRows];
    unrolled<kRows>([&](int r) { a[r] = pointers[r]; });
    for (int64_t run = strip.runs;; end += strip.run_stride) {
      int64_t k = end - strip.run_length;
      for (; k + kUnroll <= end; k += kUnroll, b += kUnroll * kWidth) {
        // Left to itself the compiler steps each pointer apart, and runs out of registers.
        asm("" : "+r"(k));
#pragma GCC unroll kUnroll
        for (int u = 0; u < kUnroll; ++u) {
          if (kOnePanel && u % kTermsPerPrefetch == 0) weights.advance();
          if (kVectors == kPanelVectors && kRows > 4 && u == 1) upcoming.advance();
          add_term(a, k + u, b + u * kWidth, strip.panel_stride);
        }
      }
#pragma GCC unroll 1
      for (; k < end; ++k, b += kWidth) {
        asm("" : "+r"(k));
        add_term(a, k, b, strip.panel_stride);
      }
      if (--run == 0) return;
      if (strip.pointer_stride == 0) continue;
      pointers += strip.pointer_stride;
      unrolled<kRows>([&](int r) { a[r] = pointers[r]; });
    }
  }

  void finish(const Strip& strip, int64_t row) {
    if (kOnePanel && strip.columns < kWidth) {
      Vector spilled[kSums];
      unrolled<kSums>([&](int i) { spilled[i] = sums_[i]; });
      finish_ragged(strip, row, kRows, spilled);
      return;
    }
    const nnp_epilogue& epilogue = strip.epilogue;
    if (epilogue.residual != nullptr) {
      const float* residual = epilogue.residual + row * epilogue.residual_stride;
      unrolled<kSums>([&](int i) {
        sums_[i] +=
            load(residual + i / kVectors * epilogue.residual_stride + i % kVectors * kLanes);
      });
    }
    activate_sums(epilogue.activation, sums_);
    const int64_t y_stride = epilogue.y_stride;
    float* y = epilogue.y + row * y_stride;
    unrolled<kSums>(
        [&](int i) { store(y + i / kVectors * y_stride + i % kVectors * kLanes, sums_[i]); });
  }

  Vector sums_[kSums];
};

constexpr TileKernel kWide[] = {Tile<1, 2>::run, Tile<2, 2>::run, Tile<3, 2>::run,
                                Tile<4, 2>::run, Tile<5, 2>::run, Tile<6, 2>::run};
// Eight sums keep two multipliers with a latency of four busy; more rows would spill pointers.
constexpr TileKernel kNarrow[] = {Tile<1, 1>::run, Tile<2, 1>::run, Tile<3, 1>::run,
                                  Tile<4, 1>::run, Tile<5, 1>::run, Tile<6, 1>::run,
                                  Tile<7, 1>::run, Tile<8, 1>::run};
constexpr FlatTile kFlat[] = {{Tile<1, 8>::run, 4}, {Tile<2, 4>::run, 2}, {Tile<3, 4>::run, 2}};

}  // namespace

constinit const ProductTiles kProductTiles = {kWide, kNarrow, kFlat};

}  // namespace nnplay::avx2
