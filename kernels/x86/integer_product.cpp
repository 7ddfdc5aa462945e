// The integer product's tiles for x86 without VNNI, which are exact whatever the bytes and weights.
//
// A tile takes 8 terms at a time, in the fastest way that their weights' headroom allows (see
// schema/integer_panels.h). For a vector of sums, that is so many instructions:
//   quads   2 vpmaddubsw, vpaddw, vpmaddwd by ones, vpaddd     3 of them multiply
//   pairs   twice vpmaddubsw, vpmaddwd by ones, vpaddd         4
//   none    4 times vpmaddwd, vpaddd, on widened operands      4, and the widening
// The main tile is 4 x 16. On AVX2, 8 registers hold sums, 4 weights and ones, and the rest bytes
// and products.
#include "kernels/simd/integer/integer_tiles.h"
#include "kernels/x86/registers.h"

namespace nnplay::NNP_ISA {
namespace {

constexpr int kTallest = 4;

using Words = xsimd::batch<int16_t, Arch>;

constexpr auto all_words(int16_t value) {
  std::array<int16_t, Words::size> words{};
  words.fill(value);
  return words;
}

alignas(Register) constexpr auto kOnes = all_words(1);
alignas(Register) constexpr auto kLowBytes = all_words(255);

#if NNP_ASSEMBLY
// In assembly, for the reason that registers.h gives.

Register pair_sums(Register bytes, Register weights) {
  Register sums;
  asm volatile("vpmaddubsw %2, %1, %0" : "=v"(sums) : "v"(bytes), "v"(weights));
  return sums;
}

Register pair_sums(Register bytes, const int8_t* weights) {
  Register sums;
  asm volatile("vpmaddubsw %2, %1, %0" : "=v"(sums) : "v"(bytes), "m"(vector_at(weights)));
  return sums;
}

Register even_bytes(Register bytes) {
  Register words;
  asm volatile("vandps %2, %1, %0" : "=v"(words) : "v"(bytes), "m"(vector_at(&kLowBytes)));
  return words;
}

/// Adds to each sum the two products of 16-bit numbers in its lane.
void add_products(Integers& sums, Register x, Register y) {
  Register products;
  asm("vpmaddwd %2, %1, %0" : "=v"(products) : "v"(x), "v"(y));
  Register total = sums;
  asm volatile("vpaddd %1, %0, %0" : "+v"(total) : "v"(products));
  sums = total;
}
#else
Register pair_sums(Register bytes, Register weights) {
  return NNP_MM(maddubs_epi16)(bytes, weights);
}

Register pair_sums(Register bytes, const int8_t* weights) {
  return pair_sums(bytes, fetch<Register>(weights));
}

Register even_bytes(Register bytes) {
  return Integers(bytes) & Integers(fetch<Register>(&kLowBytes));
}

void add_products(Integers& sums, Register x, Register y) { sums += NNP_MM(madd_epi16)(x, y); }
#endif

/// Each panel is `kWidth` wide. With `kQuads` all weights have that headroom. Otherwise the tile
/// asks, for every 8 terms.
template <int kRows, int kWidth, bool kQuads, int kPanels = 1>
class Tile : public IntegerTileFrame<Tile<kRows, kWidth, kQuads, kPanels>, kRows,
                                     kPanels * vectors_in(kWidth)> {
  static constexpr int kVectors = vectors_in(kWidth);
  using Frame = IntegerTileFrame<Tile, kRows, kPanels * kVectors>;
  using Rows = const uint8_t* [kRows];
  friend Frame;

  static constexpr int64_t kVectorBytes = int64_t{kWidth} / kVectors * NNP_LANE_TERMS;
  /// The weights of 4 terms.
  static constexpr int64_t kLaneBytes = kVectors * kVectorBytes;

  Integers& sum(int r, int panel, int v) { return Frame::sum(r, panel * kVectors + v); }

  static Register terms(const uint8_t* row, int64_t& k, int64_t half) {
    // Otherwise each pointer is stepped apart.
    hide(k);
    return broadcast<Register>(row + k + half * NNP_LANE_TERMS);
  }

  void add_quads(const Rows& a, int64_t& k, const int8_t* b, int panel) {
    const Register ones = fetch<Register>(&kOnes);
    // The fourth vector of weights has no register.
    constexpr int kHeld = std::min(2 * kVectors, 3);
    Register held[kHeld];
    unrolled<kHeld>([&](int i) { held[i] = fetch<Register, kWidth>(b + i * kVectorBytes); });
    const auto times = [&](Register bytes, int i) {
      return i < kHeld ? pair_sums(bytes, held[i]) : pair_sums(bytes, b + i * kVectorBytes);
    };
    unrolled<kRows>([&](int r) {
      const Register first = terms(a[r], k, 0);
      const Register second = terms(a[r], k, 1);
      unrolled<kVectors>([&](int v) {
        const Register pairs = times(first, v);
        add_products(sum(r, panel, v), Words(pairs) + Words(times(second, kVectors + v)), ones);
      });
    });
  }

  void add_pairs(const Rows& a, int64_t& k, const int8_t* b, int panel) {
    const Register ones = fetch<Register>(&kOnes);
    unrolled<2>([&](int half) {
      Register held[kVectors];
      unrolled<kVectors>([&](int v) {
        held[v] = fetch<Register, kWidth>(b + half * kLaneBytes + v * kVectorBytes);
      });
      unrolled<kRows>([&](int r) {
        const Register bytes = terms(a[r], k, half);
        unrolled<kVectors>(
            [&](int v) { add_products(sum(r, panel, v), pair_sums(bytes, held[v]), ones); });
      });
    });
  }

  void add_widened(const Rows& a, int64_t& k, const int8_t* b, int panel) {
    unrolled<2>([&](int half) {
      Register even[kVectors];
      Register odd[kVectors];
      unrolled<kVectors>([&](int v) {
        const Register weights = fetch<Register, kWidth>(b + half * kLaneBytes + v * kVectorBytes);
        even[v] = (Words(weights) << 8) >> 8;
        odd[v] = Words(weights) >> 8;
      });
      unrolled<kRows>([&](int r) {
        const Register bytes = terms(a[r], k, half);
        const Register evens = even_bytes(bytes);
        const Register odds = xsimd::batch<uint16_t, Arch>(bytes) >> 8;
        unrolled<kVectors>([&](int v) { add_products(sum(r, panel, v), evens, even[v]); });
        unrolled<kVectors>([&](int v) { add_products(sum(r, panel, v), odds, odd[v]); });
      });
    });
  }

  static void prefetch(Stream& next) {
    next.advance();
    if constexpr (kRows < kTallest) return next.advance();
    // The tallest tiles mostly share their panel, and so leap less than a cache line.
    next.at += next.step;
  }

  void accumulate(const IntegerStrip& strip, int64_t row, Stream& next) {
    const nnp_integer_product& product = strip.product;
    const int8_t* b = strip.b;
    const uint8_t* headroom = strip.headrooms;
    const uint8_t* const* pointers = product.a + row;
    const int64_t depth = product.runs * product.run_length;
    const int64_t panel_headrooms = depth / NNP_TERM_MULTIPLE * strip.headroom_step;
    const int64_t end = product.a_offset + product.run_length;
    for (int64_t run = product.runs; run > 0; --run, pointers += product.rows) {
      Rows a;
      unrolled<kRows>([&](int r) {
        const uint8_t* pointer = pointers[r];
        hide(pointer);
        a[r] = pointer;
      });
      for (int64_t k = product.a_offset; k < end; k += NNP_TERM_MULTIPLE, b += 2 * kLaneBytes) {
        if (kPanels == 1) prefetch(next);
        unrolled<kPanels>([&](int panel) {
          const int8_t* weights = b + panel * depth * NNP_PANEL_WIDTH;
          const int room = kQuads ? int{NNP_QUAD_HEADROOM} : headroom[panel * panel_headrooms];
          if (room == NNP_QUAD_HEADROOM) return add_quads(a, k, weights, panel);
          if (room == NNP_PAIR_HEADROOM) return add_pairs(a, k, weights, panel);
          add_widened(a, k, weights, panel);
        });
        headroom += strip.headroom_step;
      }
    }
  }
};

template <int kWidth, bool kQuads>
constexpr IntegerTile kTiles[] = {Tile<1, kWidth, kQuads>::run, Tile<2, kWidth, kQuads>::run,
                                  Tile<3, kWidth, kQuads>::run,
                                  Tile<kTallest, kWidth, kQuads>::run};
template <bool kQuads>
constexpr FlatIntegerTile kFlatTiles[] = {{Tile<1, NNP_PANEL_WIDTH, kQuads, 4>::run, 4},
                                          {Tile<2, NNP_PANEL_WIDTH, kQuads, 2>::run, 2}};
template <bool kQuads>
constexpr IntegerTiles kAllTiles = {kTiles<NNP_PANEL_WIDTH, kQuads>,
                                    kTiles<NNP_HALF_PANEL_WIDTH, kQuads>, kFlatTiles<kQuads>};

}  // namespace

void multiply_integers(const nnp_integer_product* product) {
  multiply_in_tiles(*product,
                    product->headroom == NNP_QUAD_HEADROOM ? kAllTiles<true> : kAllTiles<false>);
}

}  // namespace nnplay::NNP_ISA
