// The product's micro-kernels for SIMD128.
//
// On x86 an engine has 14 or 15 registers to give, and a product needs one on its way to the sum.
// So a tile goes over its terms once for each group of columns whose sums take at most 8: for the
// main tile of 4 x 16, twice. Every tile adds an element's terms in the same order.
#include "kernels/simd/product/product_tiles.h"

#include "kernels/simd/epilogue.h"
#include "kernels/simd/product/tile_frame.h"
#include "schema/panels.h"

namespace nnplay::NNP_ISA {
namespace {

template <int kRows, int kVectors>
class Tile : public TileFrame<Tile<kRows, kVectors>, kRows, kVectors * kLanes> {
  using Frame = TileFrame<Tile, kRows, kVectors * kLanes>;
  using Frame::kJoined, Frame::kWidth, Frame::sum;
  friend Frame;

  /// The vectors of a group, which lies in one panel.
  static constexpr int kGroup = kRows <= 2 && kVectors % kPanelVectors == 0 ? kPanelVectors : 2;

  void add_group(const Strip& strip, int64_t row, int first) {
    const int panel = first / kPanelVectors;
    const int width = kJoined && panel == 1 ? NNP_HALF_PANEL_WIDTH : kWidth;
    const float* b = strip.b + panel * strip.panel_stride + first % kPanelVectors * kLanes;
    const float* const* pointers = strip.a + row;
    const auto length = static_cast<size_t>(strip.run_length);
    int64_t offset = strip.a_offset;
    for (int64_t run = strip.runs; run > 0; --run) {
      const float* a[kRows];
      unrolled<kRows>([&](int r) { a[r] = pointers[r] + offset; });
#pragma GCC unroll 1
      for (size_t k = 0; k < length; ++k, b += width) {
        Vector weights[kGroup];
        unrolled<kGroup>([&](int v) { weights[v] = load(b + v * kLanes); });
        unrolled<kRows>([&](int r) {
          const Vector element = wasm_v128_load32_splat(a[r] + k);
          unrolled<kGroup>([&](int v) { sum(r, first + v) += element * weights[v]; });
        });
      }
      pointers += strip.pointer_stride;
      offset += strip.run_stride;
    }
  }

  /// WebAssembly cannot prefetch.
  void accumulate(const Strip& strip, int64_t row, Stream& /*weights*/, Stream& /*upcoming*/) {
    unrolled<kVectors / kGroup>([&](int group) { add_group(strip, row, group * kGroup); });
  }
};

template <int kVectors>
constexpr TileKernel kTiles[] = {Tile<1, kVectors>::run, Tile<2, kVectors>::run,
                                 Tile<3, kVectors>::run, Tile<4, kVectors>::run};

}  // namespace

constinit const ProductTiles kProductTiles = {{}, {kTiles<2>, kTiles<4>, kTiles<6>}};

}  // namespace nnplay::NNP_ISA
