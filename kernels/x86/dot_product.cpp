// The integer product's tiles for VNNI, whose vpdpbusd adds four products to each lane. It cannot
// saturate, so it has no use for headroom.
//
// On AVX-512 the main tile is 8 x 32, two panels: for four terms, 10 loads and 16 multiplications.
// On AVX2 it is 6 x 16, with 8 and 12.
#include <array>
#include <utility>

#include "kernels/simd/integer/integer_tiles.h"
#include "kernels/x86/vnni.h"

namespace nnplay::NNP_ISA {
namespace {

template <int kRows, int kColumns>
class DotTile : public IntegerTileFrame<DotTile<kRows, kColumns>, kRows, vectors_in(kColumns)> {
  static constexpr int kVectors = vectors_in(kColumns);
  static constexpr int kWidth = std::min<int>(kColumns, NNP_PANEL_WIDTH);
  static constexpr bool kFlat = kColumns > kStripWidth;
  /// The weights of 4 terms in a panel.
  static constexpr int64_t kLaneBytes = int64_t{kWidth} * NNP_LANE_TERMS;

  using Frame = IntegerTileFrame<DotTile, kRows, kVectors>;
  friend Frame;

  void add(int r, int v, Register bytes, Register weights) {
    Frame::sum(r, v) = add_byte_dots(Frame::sum(r, v), bytes, weights);
  }

  void add_four(const uint8_t* const (&a)[kRows], int64_t& k, int64_t half, const int8_t* b,
                int64_t panel_bytes) {
    const auto terms = [&](int r) {
      // Otherwise each pointer is stepped apart.
      hide(k);
      return broadcast<Register>(a[r] + k + half * NNP_LANE_TERMS);
    };
    const auto weights = [&](int v) {
      return fetch<Register, kWidth>(b + half * kLaneBytes + v / kPanelVectors * panel_bytes +
                                     v % kPanelVectors * sizeof(Register));
    };
    // Whichever operand has fewer vectors stays in registers while the other passes through one.
    if constexpr (kFlat) {
      Register held[kRows];
      unrolled<kRows>([&](int r) { held[r] = terms(r); });
      unrolled<kVectors>([&](int v) {
        const Register passing = weights(v);
        unrolled<kRows>([&](int r) { add(r, v, held[r], passing); });
      });
    } else {
      Register held[kVectors];
      unrolled<kVectors>([&](int v) { held[v] = weights(v); });
      unrolled<kRows>([&](int r) {
        const Register passing = terms(r);
        unrolled<kVectors>([&](int v) { add(r, v, passing, held[v]); });
      });
    }
  }

  void accumulate(const IntegerStrip& strip, int64_t row, Stream& next) {
    const nnp_integer_product& product = strip.product;
    const int8_t* b = strip.b;
    const uint8_t* const* pointers = product.a + row;
    const int64_t panel_bytes = product.runs * product.run_length * NNP_PANEL_WIDTH;
    const int64_t end = product.a_offset + product.run_length;
    for (int64_t run = product.runs; run > 0; --run, pointers += product.rows) {
      const uint8_t* a[kRows];
      unrolled<kRows>([&](int r) {
        const uint8_t* pointer = pointers[r];
        hide(pointer);
        a[r] = pointer;
      });
      for (int64_t k = product.a_offset; k < end; k += NNP_TERM_MULTIPLE, b += 2 * kLaneBytes) {
        unrolled<2>([&](int half) {
          if (!kFlat) next.advance<kColumns / kWidth>(panel_bytes);
          add_four(a, k, half, b, panel_bytes);
        });
      }
    }
  }
};

template <int kColumns, int kTallest>
constexpr auto kDotTiles = []<int... kRow>(std::integer_sequence<int, kRow...>) {
  return std::array<IntegerTile, kTallest>{DotTile<kRow + 1, kColumns>::run...};
}(std::make_integer_sequence<int, kTallest>());

#if defined(__AVX512F__)
constexpr FlatIntegerTile kFlatDotTiles[] = {{DotTile<1, 64>::run, 4}, {DotTile<2, 64>::run, 4}};
constexpr IntegerTiles kAllDotTiles = {kDotTiles<16, 8>, kDotTiles<8, 8>, kFlatDotTiles,
                                       kDotTiles<32, 8>};
#else
constexpr FlatIntegerTile kFlatDotTiles[] = {{DotTile<1, 64>::run, 4}, {DotTile<2, 32>::run, 2}};
constexpr IntegerTiles kAllDotTiles = {kDotTiles<16, 6>, kDotTiles<8, 6>, kFlatDotTiles};
#endif

}  // namespace

void multiply_integers_by_dots(const nnp_integer_product* product) {
  multiply_in_tiles(*product, kAllDotTiles);
}

}  // namespace nnplay::NNP_ISA
