// The integer product's tiles for AVX2, which are exact whatever the bytes and weights.
//
// A tile takes 8 terms at a time, in the fastest way that their weights' headroom allows (see
// schema/integer_panels.h). For a vector of sums, that is so many instructions:
//   quads   2 vpmaddubsw, vpaddw, vpmaddwd by ones, vpaddd     3 of them multiply
//   pairs   twice vpmaddubsw, vpmaddwd by ones, vpaddd         4
//   none    4 times vpmaddwd, vpaddd, on widened operands      4, and the widening
// The main tile is 4 x 16: 8 registers hold sums, 4 weights and ones, and 4 bytes and products.
#include "kernels/simd/integer_tiles.h"

namespace nnplay::avx2 {
namespace {

using Register = __m256i;

constexpr int kTallest = 4;

alignas(Register) constexpr int16_t kOnes[] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
alignas(Register) constexpr int16_t kLowBytes[] = {255, 255, 255, 255, 255, 255, 255, 255,
                                                   255, 255, 255, 255, 255, 255, 255, 255};

const __m256i_u& vector_at(const void* from) { return *static_cast<const __m256i_u*>(from); }

// These are in assembly, which keeps their order and leaves in memory what should stay there. Left
// to themselves, compilers hold too much in registers, and spill the sums.

Register fetch(const void* from) {
  Register value;
  asm volatile("vmovdqu %1, %0" : "=x"(value) : "m"(vector_at(from)));
  return value;
}

/// Four terms of a row, in every lane.
Register spread(const uint8_t* from) {
  using Terms = uint8_t[NNP_LANE_TERMS];
  Register value;
  asm volatile("vbroadcastss %1, %0" : "=x"(value) : "m"(*reinterpret_cast<const Terms*>(from)));
  return value;
}

Register pair_sums(Register bytes, Register weights) {
  Register sums;
  asm volatile("vpmaddubsw %2, %1, %0" : "=x"(sums) : "x"(bytes), "x"(weights));
  return sums;
}

Register pair_sums(Register bytes, const int8_t* weights) {
  Register sums;
  asm volatile("vpmaddubsw %2, %1, %0" : "=x"(sums) : "x"(bytes), "m"(vector_at(weights)));
  return sums;
}

Register even_bytes(Register bytes) {
  Register words;
  asm volatile("vpand %2, %1, %0" : "=x"(words) : "x"(bytes), "m"(vector_at(kLowBytes)));
  return words;
}

/// Adds to each sum the two products of 16-bit numbers in its lane.
void add_products(Integers& sums, Register x, Register y) {
  __m256i total = sums;
  asm volatile("vpaddd %1, %0, %0" : "+x"(total) : "x"(_mm256_madd_epi16(x, y)));
  sums = total;
}

/// Each panel is `kVectors` wide. With `kQuads` all weights have that headroom. Otherwise the tile
/// asks, for every 8 terms.
template <int kRows, int kVectors, bool kQuads, int kPanels = 1>
class Tile
    : public IntegerTileFrame<Tile<kRows, kVectors, kQuads, kPanels>, kRows, kPanels * kVectors> {
  using Frame = IntegerTileFrame<Tile, kRows, kPanels * kVectors>;
  using Rows = const uint8_t* [kRows];
  friend Frame;

  static constexpr int64_t kVectorBytes = sizeof(Register);
  /// The weights of 4 terms.
  static constexpr int64_t kLaneBytes = kVectors * kVectorBytes;

  Integers& sum(int r, int panel, int v) { return Frame::sum(r, panel * kVectors + v); }

  static Register terms(const uint8_t* row, int64_t& k, int64_t half) {
    // Otherwise each pointer is stepped apart.
    hide(k);
    return spread(row + k + half * NNP_LANE_TERMS);
  }

  void add_quads(const Rows& a, int64_t& k, const int8_t* b, int panel) {
    const Register ones = fetch(kOnes);
    // The fourth vector of weights has no register.
    constexpr int kHeld = std::min(2 * kVectors, 3);
    Register held[kHeld];
    unrolled<kHeld>([&](int i) { held[i] = fetch(b + i * kVectorBytes); });
    const auto times = [&](Register bytes, int i) {
      return i < kHeld ? pair_sums(bytes, held[i]) : pair_sums(bytes, b + i * kVectorBytes);
    };
    unrolled<kRows>([&](int r) {
      const Register first = terms(a[r], k, 0);
      const Register second = terms(a[r], k, 1);
      unrolled<kVectors>([&](int v) {
        const Register pairs = times(first, v);
        add_products(sum(r, panel, v), _mm256_add_epi16(pairs, times(second, kVectors + v)), ones);
      });
    });
  }

  void add_pairs(const Rows& a, int64_t& k, const int8_t* b, int panel) {
    const Register ones = fetch(kOnes);
    unrolled<2>([&](int half) {
      Register held[kVectors];
      unrolled<kVectors>([&](int v) { held[v] = fetch(b + half * kLaneBytes + v * kVectorBytes); });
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
        const Register weights = fetch(b + half * kLaneBytes + v * kVectorBytes);
        even[v] = _mm256_srai_epi16(_mm256_slli_epi16(weights, 8), 8);
        odd[v] = _mm256_srai_epi16(weights, 8);
      });
      unrolled<kRows>([&](int r) {
        const Register bytes = terms(a[r], k, half);
        const Register evens = even_bytes(bytes);
        const Register odds = _mm256_srli_epi16(bytes, 8);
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

template <int kVectors, bool kQuads>
constexpr IntegerTile kTiles[] = {Tile<1, kVectors, kQuads>::run, Tile<2, kVectors, kQuads>::run,
                                  Tile<3, kVectors, kQuads>::run,
                                  Tile<kTallest, kVectors, kQuads>::run};
template <bool kQuads>
constexpr FlatIntegerTile kFlatTiles[] = {{Tile<1, kPanelVectors, kQuads, 4>::run, 4},
                                          {Tile<2, kPanelVectors, kQuads, 2>::run, 2}};
template <bool kQuads>
constexpr IntegerTiles kAllTiles = {kTiles<kPanelVectors, kQuads>, kTiles<kNarrowVectors, kQuads>,
                                    kFlatTiles<kQuads>};

}  // namespace

void multiply_integers(const nnp_integer_product* product) {
  multiply_in_tiles(*product,
                    product->headroom == NNP_QUAD_HEADROOM ? kAllTiles<true> : kAllTiles<false>);
}

}  // namespace nnplay::avx2
