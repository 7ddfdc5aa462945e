// The integer product's micro-kernels for SIMD128. Nothing saturates, so none cares for headroom.
#include "kernels/simd/integer/integer_tiles.h"
#include "kernels/simd128/byte_dots.h"

namespace nnplay::NNP_ISA {
namespace {

/// A vector of weights is 4 terms of 4 columns.
constexpr int kTerms = 4;

template <int kRows, int kVectors>
class DotTile : public IntegerTileFrame<DotTile<kRows, kVectors>, kRows, kVectors> {
  using Frame = IntegerTileFrame<DotTile, kRows, kVectors>;
  friend Frame;

  void accumulate(const IntegerStrip& strip, int64_t row, Stream& /*next*/) {
    const nnp_integer_product& product = strip.product;
    const int8_t* b = strip.b;
    const auto length = static_cast<size_t>(product.run_length);
    for (int64_t run = 0; run < product.runs; ++run) {
      const uint8_t* a[kRows];
      unrolled<kRows>(
          [&](int r) { a[r] = product.a[run * product.rows + row + r] + product.a_offset; });
#pragma GCC unroll 1
      for (size_t k = 0; k < length; k += kTerms, b += kVectors * sizeof(v128_t)) {
        WideBytes terms[kRows];
        unrolled<kRows>(
            [&](int r) { terms[r] = WideBytes::of_unsigned(wasm_v128_load32_splat(a[r] + k)); });
        unrolled<kVectors>([&](int v) {
          const WideBytes weights = WideBytes::of_signed(wasm_v128_load(b + v * sizeof(v128_t)));
          unrolled<kRows>([&](int r) { Frame::sum(r, v) += weights.dot(terms[r]); });
        });
      }
    }
  }
};

constexpr IntegerTile kWide[] = {DotTile<1, 4>::run, DotTile<2, 4>::run};
constexpr IntegerTile kHalf[] = {DotTile<1, 2>::run, DotTile<2, 2>::run, DotTile<3, 2>::run};

}  // namespace

void multiply_integers(const nnp_integer_product* product) {
  multiply_in_tiles(*product, {kWide, kHalf});
}

}  // namespace nnplay::NNP_ISA
