// The product's micro-kernels for NEON.
//
// A multiply-add can take one factor from a lane, so one load of a serves four terms. The main tile
// is 6 x 16: of the 32 registers, 24 hold sums, 6 hold four elements of each row of a, and the
// weights pass through the last 2. Four terms then cost 22 loads and 96 multiply-adds. Every tile
// adds an element's terms in the same order.
#include "kernels/simd/product/product_tiles.h"

#include "kernels/simd/epilogue.h"
#include "kernels/simd/product/tile_frame.h"
#include "schema/panels.h"

namespace nnplay::NNP_ISA {
namespace {

static_assert(kTermsPerUpcoming == kLanes, "the inner loop looks ahead once for each load of a");

/// By value, since hiding an element of an array would keep the whole array on the stack.
const float* hidden(const float* pointer) {
  hide(pointer);
  return pointer;
}

template <int kRows, int kVectors>
class Tile : public TileFrame<Tile<kRows, kVectors>, kRows, kVectors * kLanes> {
  using Frame = TileFrame<Tile, kRows, kVectors * kLanes>;
  using Frame::kFlat, Frame::kJoined, Frame::kLooksAhead, Frame::kTermsPerPrefetch, Frame::kWidth;
  using Frame::sum;
  friend Frame;

  static constexpr int kPanels = (kVectors + kPanelVectors - 1) / kPanelVectors;

  /// The row in hand of each panel.
  struct Panels {
    const float* rows[kPanels];

    static constexpr int width(int panel) {
      return kJoined && panel == 1 ? NNP_HALF_PANEL_WIDTH : kWidth;
    }
    /// Vector v of the row that is `term` further down.
    Vector weights(int term, int v) const {
      const int panel = v / kPanelVectors;
      return load(rows[panel] + term * width(panel) + v % kPanelVectors * kLanes);
    }
    void advance(int terms) {
      unrolled<kPanels>(
          [&](int panel) { rows[panel] = hidden(rows[panel] + terms * width(panel)); });
    }
  };

  /// In assembly, which keeps its place: the compiler would move loads up, and spill to make room.
  template <int kLane>
  void add(int r, int v, float32x4_t elements, float32x4_t weights) {
    float32x4_t total = sum(r, v);
#if NNP_ASSEMBLY
    asm volatile("fmla %0.4s, %1.4s, %2.s[%3]"
                 : "+w"(total)
                 : "w"(weights), "w"(elements), "i"(kLane));
#else
    total = vfmaq_laneq_f32(total, weights, elements, kLane);
#endif
    sum(r, v) = total;
  }

  /// Adds the terms whose elements of a are in lanes `kTerm` up to `kTerms`. `next` is their first
  /// vector of weights: each is loaded one turn early, since an in-order core would wait for it.
  template <int kTerms, int kTerm = 0>
  void add_terms(const Vector (&elements)[kRows], const Panels& panels, Vector next) {
    unrolled<kVectors>([&](int v) {
      const Vector weights = next;
      if (v + 1 < kVectors) {
        next = panels.weights(kTerm, v + 1);
      } else if (kTerm + 1 < kTerms) {
        next = panels.weights(kTerm + 1, 0);
      }
      unrolled<kRows>([&](int r) { add<kTerm>(r, v, elements[r], weights); });
    });
    if constexpr (kTerm + 1 < kTerms) add_terms<kTerms, kTerm + 1>(elements, panels, next);
  }

  /// Adds the next `kTerms` terms, a vector's worth or one, and moves a and the panels past them.
  template <int kTerms>
  void add_next(const float* (&a)[kRows], Panels& panels) {
    Vector elements[kRows];
    unrolled<kRows>([&](int r) {
      elements[r] = kTerms == kLanes ? load(a[r]) : broadcast(a[r]);
      a[r] = hidden(a[r] + kTerms);
    });
    add_terms<kTerms>(elements, panels, panels.weights(0, 0));
    panels.advance(kTerms);
  }

  void accumulate(const Strip& strip, int64_t row, Stream& weights, Stream& upcoming) {
    Panels panels;
    unrolled<kPanels>([&](int i) { panels.rows[i] = strip.b + i * strip.panel_stride; });
    const float* const* pointers = strip.a + row;
    int64_t offset = strip.a_offset;
    for (int64_t run = strip.runs; run > 0; --run) {
      const float* a[kRows];
      unrolled<kRows>([&](int r) { a[r] = pointers[r] + offset; });
      int64_t left = strip.run_length;
#pragma GCC unroll 1
      for (; left >= kLanes; left -= kLanes) {
        if (!kFlat) unrolled<kLanes / kTermsPerPrefetch>([&](int) { weights.advance(); });
        if (kLooksAhead) upcoming.advance();
        add_next<kLanes>(a, panels);
      }
#pragma GCC unroll 1
      for (; left > 0; --left) add_next<1>(a, panels);
      pointers += strip.pointer_stride;
      offset += strip.run_stride;
    }
  }
};

constexpr TileKernel kWideTiles[] = {Tile<1, 4>::run, Tile<2, 4>::run, Tile<3, 4>::run,
                                     Tile<4, 4>::run, Tile<5, 4>::run, Tile<6, 4>::run};
constexpr TileKernel kHalfTiles[] = {Tile<1, 2>::run, Tile<2, 2>::run, Tile<3, 2>::run,
                                     Tile<4, 2>::run, Tile<5, 2>::run, Tile<6, 2>::run,
                                     Tile<7, 2>::run, Tile<8, 2>::run};
constexpr TileKernel kJoinedTiles[] = {Tile<1, 6>::run, Tile<2, 6>::run, Tile<3, 6>::run,
                                       Tile<4, 6>::run};
// From three rows on, one panel has enough sums to keep the multipliers busy.
constexpr FlatTile kFlatTiles[] = {{Tile<1, 16>::run, 4}, {Tile<2, 8>::run, 2}};

}  // namespace

constinit const ProductTiles kProductTiles = {kFlatTiles, {kHalfTiles, kWideTiles, kJoinedTiles}};

}  // namespace nnplay::NNP_ISA
