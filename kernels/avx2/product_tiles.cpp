// The product's micro-kernels for AVX2 and FMA.
//
// The main tile is 6 x 16: of the 16 registers, 12 hold sums, 2 a row of the panel and 1 an element
// of a. Each row of the panel then costs 8 loads and 12 multiply-adds, and the multipliers set the
// pace. Every tile adds an element's terms in the same order.
#include "kernels/simd/product_tiles.h"

#include <algorithm>

#include "kernels/simd/epilogue.h"
#include "kernels/simd/tile_frame.h"
#include "schema/panels.h"

namespace nnplay::avx2 {
namespace {

/// Hides the loop's own instructions behind the multiply-adds.
constexpr int kUnroll = kTermsPerUpcoming;

template <int kRows, int kVectors>
class Tile : public TileFrame<Tile<kRows, kVectors>, kRows, kVectors> {
  using Frame = TileFrame<Tile, kRows, kVectors>;
  using Frame::kFlat, Frame::kJoined, Frame::kLooksAhead, Frame::kTermsPerPrefetch, Frame::kWidth;
  using Frame::sum;
  friend Frame;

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
