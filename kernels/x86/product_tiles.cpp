// The product's micro-kernels for AVX2 and AVX-512.
//
// On AVX2 the main tile is 6 x 16: of the 16 registers, 12 hold sums, 2 a row of the panel and 1 an
// element of a. Each row of the panel then costs 8 loads and 12 multiply-adds, and the multipliers
// set the pace. On AVX-512 it is 6 x 32, two panels, with the same counts: more rows would spill
// their pointers. Every tile adds an element's terms in the same order.
#include "kernels/simd/product/product_tiles.h"

#include <algorithm>
#include <array>
#include <utility>

#include "kernels/simd/epilogue.h"
#include "kernels/simd/product/tile_frame.h"
#include "kernels/x86/registers.h"
#include "schema/panels.h"

namespace nnplay::NNP_ISA {
namespace {

/// Hides the loop's own instructions behind the multiply-adds.
constexpr int kUnroll = kTermsPerUpcoming;

template <int kRows, int kColumns>
class Tile : public TileFrame<Tile<kRows, kColumns>, kRows, kColumns> {
  using Frame = TileFrame<Tile, kRows, kColumns>;
  using Frame::kFlat, Frame::kJoined, Frame::kLooksAhead, Frame::kTermsPerPrefetch, Frame::kWidth;
  using Frame::kVectors, Frame::sum;
  friend Frame;

  static constexpr int kWholePanels = std::max(kColumns / NNP_PANEL_WIDTH, 1);

  /// Whether vector `v` lies in a half panel that fills half of it. Instructions on that half
  /// spare the CPUs that take a whole vector in two.
  static constexpr bool is_half(int v) { return (v + 1) * kLanes > kColumns; }

  /// Adds column k + u of a times the panels' row at b, whose parts are `panel_stride` apart.
  void add_term(const float* const (&a)[kRows], int64_t& k, int u, const float* b,
                int64_t panel_stride) {
    const auto element_of = [&](int r) {
      // Otherwise each pointer is stepped apart, or k + u is worked out by an instruction.
      hide(k);
      return is_half(0) ? in_half_panel(a[r][k + u]) : Vector(a[r][k + u]);
    };
    const auto weights = [&](int v) {
      const float* from = b + v / kPanelVectors * panel_stride + v % kPanelVectors * kLanes;
      return is_half(v) ? Vector(fetch<Floats, NNP_HALF_PANEL_WIDTH>(from)) : load(from);
    };
    // Whichever operand has fewer vectors stays in registers while the other passes through one.
    if constexpr (!kFlat) {
      constexpr int kHeld = std::min(kVectors, 2);
      Vector held[kHeld];
      unrolled<kHeld>([&](int v) { held[v] = weights(v); });
      unrolled<kRows>([&](int r) {
        const Vector element = element_of(r);
        unrolled<kHeld>([&](int v) { add(r, v, element, held[v]); });
        if constexpr (kHeld < kVectors) add(r, kHeld, element, b + panel_stride);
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

#if NNP_ASSEMBLY
  /// In assembly, since with the intrinsic GCC moves sums from register to register and spills
  /// some.
  void add(int r, int v, Floats element, Floats weight) {
    Floats total = sum(r, v);
    if (is_half(v)) {
      asm volatile("vfmadd231ps %t2, %t1, %t0" : "+x"(total) : "x"(element), "x"(weight));
    } else {
      asm volatile("vfmadd231ps %2, %1, %0" : "+v"(total) : "v"(element), "v"(weight));
    }
    sum(r, v) = total;
  }

  /// With the weights left in memory: if they took the last register, GCC would move sums again.
  void add(int r, int v, Floats element, const float* weights) {
    Floats total = sum(r, v);
    asm volatile("vfmadd231ps %2, %1, %0" : "+v"(total) : "v"(element), "m"(vector_at(weights)));
    sum(r, v) = total;
  }
#else
  void add(int r, int v, Floats element, Floats weight) {
    sum(r, v) = NNP_MM(fmadd_ps)(element, weight, sum(r, v));
  }
  void add(int r, int v, Floats element, const float* weights) {
    add(r, v, element, load(weights));
  }
#endif

  void accumulate(const Strip& strip, int64_t row, Stream& weights, Stream& upcoming) {
    if (strip.runs == 0) return;
    const float* b = strip.b;
    int64_t panel_stride = strip.panel_stride;
    const float* const* pointers = strip.a + row;
    int64_t end = strip.a_offset + strip.run_length;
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
        // The rows of a half panel are closer together.
        if (kJoined) panel_stride -= NNP_PANEL_WIDTH - NNP_HALF_PANEL_WIDTH;
      };
      for (const int64_t last = end - kUnroll; k <= last; k += kUnroll) {
#pragma GCC unroll kUnroll
        for (int u = 0; u < kUnroll; ++u) {
          if (!kFlat && u % kTermsPerPrefetch == 0)
            weights.advance<kWholePanels>(panel_stride * int64_t{sizeof(float)});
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

template <int kColumns, int kTallest>
constexpr auto kTiles = []<int... kRow>(std::integer_sequence<int, kRow...>) {
  return std::array<TileKernel, kTallest>{Tile<kRow + 1, kColumns>::run...};
}(std::make_integer_sequence<int, kTallest>());

// Eight sums keep two multipliers with a latency of four busy.
#if defined(__AVX512F__)
constexpr FlatTile kFlatTiles[] = {
    {Tile<1, 64>::run, 4}, {Tile<2, 64>::run, 4}, {Tile<3, 64>::run, 4}};
constexpr ProductTiles kAllTiles = {kFlatTiles,
                                    {kTiles<8, 8>, kTiles<16, 8>, kTiles<24, 6>, kTiles<32, 6>}};
#else
constexpr FlatTile kFlatTiles[] = {
    {Tile<1, 64>::run, 4}, {Tile<2, 32>::run, 2}, {Tile<3, 32>::run, 2}};
constexpr ProductTiles kAllTiles = {kFlatTiles, {kTiles<8, 8>, kTiles<16, 6>, kTiles<24, 4>}};
#endif

}  // namespace

constinit const ProductTiles kProductTiles = kAllTiles;

}  // namespace nnplay::NNP_ISA
