// What the product's driver asks of an instruction set: its micro-kernels, each of which keeps one
// tile of y in registers.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "kernels/product.h"
#include "kernels/simd/vector.h"
#include "schema/panels.h"

namespace nnplay::NNP_ISA {

inline constexpr int64_t kCacheLine = 64;
inline constexpr int kTermsPerUpcoming = 4;
/// The columns of the usual tile: whole panels, and at least two vectors.
inline constexpr int kStripWidth = std::max<int>(NNP_PANEL_WIDTH, 2 * kLanes);
/// A whole panel and the half one after it, which alone would be short of load ports.
inline constexpr int kJoinedWidth = NNP_PANEL_WIDTH + NNP_HALF_PANEL_WIDTH;

/// One pass over some adjacent panels, for all the rows of a block.
struct Strip {
  /// As in `nnp_product`. From one run to the next, `a` moves on by `pointer_stride` and `a_offset`
  /// by `run_stride`.
  const float* const* a;
  int64_t a_offset;
  int64_t pointer_stride;
  int64_t run_stride;
  int64_t runs;
  int64_t run_length;
  const float* b;
  /// Floats from `b` to the same row of the next panel.
  int64_t panel_stride;
  /// How many of the tile's columns exist in y. Only the last eight may be missing.
  int64_t columns;
  nnp_epilogue epilogue;
  int64_t rows_ahead;
  /// The weights that are needed next. For each row of b that it uses, a tile prefetches here, and
  /// as far into each further panel of a strip, and moves on by `prefetch_step` bytes.
  const char* prefetch;
  int64_t prefetch_step;
  /// The same for a part of the next block's operands, but once in `kTermsPerUpcoming` rows of b.
  const char* upcoming;
  int64_t upcoming_step;
};

/// Computes the rows from `begin` up to `end`, which make a whole number of tiles.
using TileKernel = void (*)(Strip& strip, int64_t begin, int64_t end);

/// A tile for so few rows that one panel would leave the multipliers waiting for their own results.
struct FlatTile {
  TileKernel kernel;
  int64_t panels;
};

/// Element i of each is for tiles of i + 1 rows.
struct ProductTiles {
  std::span<const FlatTile> flat;
  /// For strips of 8, 16, 24 and, if `kStripWidth` is that, 32 columns.
  std::span<const TileKernel> strips[4];

  std::span<const TileKernel> of_width(int64_t width) const {
    return strips[width / NNP_HALF_PANEL_WIDTH - 1];
  }
};

extern const ProductTiles kProductTiles;

}  // namespace nnplay::NNP_ISA
