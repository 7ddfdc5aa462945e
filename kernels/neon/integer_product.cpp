// The integer product's micro-kernels for NEON, with and without the dot product instruction.
//
// Both multiply signed bytes, so they take 128 off each byte of a, and start each sum 128 times its
// column's sum higher. Neither can saturate, so neither cares for headroom.
#include "kernels/neon/byte_dots.h"
#include "kernels/simd/integer/integer_tiles.h"

namespace nnplay::NNP_ISA {
namespace {

/// The bytes of a vector of weights: 4 terms of 4 columns.
constexpr int64_t kVectorBytes = sizeof(int8x16_t);

/// The next 8 terms of a row, less 128.
int8x8_t signed_terms(const uint8_t* row) {
  return vreinterpret_s8_u8(veor_u8(vld1_u8(row), vdup_n_u8(0x80)));
}

/// What taking 128 off the bytes takes off vector v of the sums.
Integers shortfall(const IntegerStrip& strip, int v) {
  return load(strip.product.column_sums + strip.column + v * kLanes) << 7;
}

/// Calls `add(terms, b)` for every 8 terms of a tile's rows, with their weights.
template <int kRows, int kVectors, class Add>
[[gnu::always_inline]] inline void for_each_eight(const IntegerStrip& strip, int64_t row,
                                                  Stream& next, const Add& add) {
  const nnp_integer_product& product = strip.product;
  const int8_t* b = strip.b;
  for (int64_t run = 0; run < product.runs; ++run) {
    const uint8_t* a[kRows];
    unrolled<kRows>(
        [&](int r) { a[r] = product.a[run * product.rows + row + r] + product.a_offset; });
#pragma GCC unroll 1
    for (int64_t k = 0; k < product.run_length; k += NNP_TERM_MULTIPLE) {
      int8x8_t terms[kRows];
      unrolled<kRows>([&](int r) { terms[r] = signed_terms(a[r] + k); });
      next.advance();
      next.advance();
      add(terms, b);
      b += 2 * kVectors * kVectorBytes;
    }
  }
}

/// Each product is widened to 16 bits, and added in pairs to 32. That takes two registers for a
/// vector of sums, so the tile is 2 x 16 or 3 x 8.
template <int kRows, int kVectors>
class WideningTile : public IntegerTileFrame<WideningTile<kRows, kVectors>, kRows, kVectors> {
  using Frame = IntegerTileFrame<WideningTile, kRows, kVectors>;
  friend Frame;

  void accumulate(const IntegerStrip& strip, int64_t row, Stream& next) {
    int32x4_t low[kRows * kVectors] = {};
    int32x4_t high[kRows * kVectors] = {};
    const auto add_four = [&](const int8x16_t(&terms)[kRows], const int8_t* b) {
      unrolled<kVectors>([&](int v) {
        const int8x16_t weights = vld1q_s8(b + v * kVectorBytes);
        unrolled<kRows>([&](int r) {
          const int i = r * kVectors + v;
          add_pairs(low[i], vmull_s8(vget_low_s8(weights), vget_low_s8(terms[r])));
          add_pairs(high[i], vmull_high_s8(weights, terms[r]));
        });
      });
    };
    for_each_eight<kRows, kVectors>(strip, row, next, [&](const auto& terms, const int8_t* b) {
      int8x16_t four[kRows];
      unrolled<kRows>([&](int r) { four[r] = broadcast<0>(terms[r]); });
      add_four(four, b);
      unrolled<kRows>([&](int r) { four[r] = broadcast<1>(terms[r]); });
      add_four(four, b + kVectors * kVectorBytes);
    });
    unrolled<kRows * kVectors>([&](int i) {
      const Integers sums = vpaddq_s32(low[i], high[i]);
      Frame::sum(i / kVectors, i % kVectors) += sums + shortfall(strip, i % kVectors);
    });
  }

  /// In assembly, since with the intrinsic GCC moves sums from register to register.
  static void add_pairs(int32x4_t& sums, int16x8_t products) {
    int32x4_t total = sums;
#if NNP_ASSEMBLY
    asm volatile("sadalp %0.4s, %1.8h" : "+w"(total) : "w"(products));
#else
    total = vpadalq_s16(total, products);
#endif
    sums = total;
  }

  template <int kHalf>
  static int8x16_t broadcast(int8x8_t terms) {
    return vreinterpretq_s8_s32(vdupq_lane_s32(vreinterpret_s32_s8(terms), kHalf));
  }
};

/// sdot adds four products to each lane. 8 terms of a 4 x 16 tile cost 12 loads and 32 of them.
template <int kRows, int kVectors>
class DotTile : public IntegerTileFrame<DotTile<kRows, kVectors>, kRows, kVectors> {
  using Frame = IntegerTileFrame<DotTile, kRows, kVectors>;
  using Frame::sum;
  friend Frame;

  /// In assembly, so that nothing else is compiled for a CPU that has the instruction.
  template <int kHalf>
  void add_four(const int8x8_t (&terms)[kRows], const int8_t* b) {
    unrolled<kVectors>([&](int v) {
      const int8x16_t weights = vld1q_s8(b + (kHalf * kVectors + v) * kVectorBytes);
      unrolled<kRows>([&](int r) {
        int32x4_t total = sum(r, v);
#if NNP_ASSEMBLY
        asm volatile(NNP_ALLOW_SDOT "sdot %0.4s, %1.16b, %2.4b[%3]"
                     : "+w"(total)
                     : "w"(weights), "w"(terms[r]), "i"(kHalf));
#else
        const int32x4_t four_terms = vdupq_lane_s32(vreinterpret_s32_s8(terms[r]), kHalf);
        total = add_byte_dots(total, weights, vreinterpretq_s8_s32(four_terms));
#endif
        sum(r, v) = total;
      });
    });
  }

  void accumulate(const IntegerStrip& strip, int64_t row, Stream& next) {
    unrolled<kRows * kVectors>(
        [&](int i) { sum(i / kVectors, i % kVectors) += shortfall(strip, i % kVectors); });
    for_each_eight<kRows, kVectors>(strip, row, next, [&](const auto& terms, const int8_t* b) {
      add_four<0>(terms, b);
      add_four<1>(terms, b);
    });
  }
};

constexpr IntegerTile kWideningWide[] = {WideningTile<1, 4>::run, WideningTile<2, 4>::run};
constexpr IntegerTile kWideningHalf[] = {WideningTile<1, 2>::run, WideningTile<2, 2>::run,
                                         WideningTile<3, 2>::run};
constexpr IntegerTile kDotWide[] = {DotTile<1, 4>::run, DotTile<2, 4>::run, DotTile<3, 4>::run,
                                    DotTile<4, 4>::run};
constexpr IntegerTile kDotHalf[] = {DotTile<1, 2>::run, DotTile<2, 2>::run, DotTile<3, 2>::run,
                                    DotTile<4, 2>::run};

}  // namespace

void multiply_integers(const nnp_integer_product* product) {
  multiply_in_tiles(*product, {kWideningWide, kWideningHalf});
}

void multiply_integers_by_dots(const nnp_integer_product* product) {
  multiply_in_tiles(*product, {kDotWide, kDotHalf});
}

}  // namespace nnplay::NNP_ISA
