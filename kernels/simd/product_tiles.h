// What the product's driver asks of an instruction set: its micro-kernels, each of which keeps one
// tile of y in registers.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/product.h"

namespace nnplay::NNP_ISA {

inline constexpr int64_t kCacheLine = 64;
inline constexpr int kTermsPerUpcoming = 4;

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
  /// The weights that are needed next. For each row of b that it uses, a tile prefetches here and
  /// moves on by `prefetch_step` bytes.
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
  std::span<const TileKernel> wide;
  std::span<const TileKernel> narrow;
  /// For a whole panel and the narrow one after it, which alone would be short of load ports.
  std::span<const TileKernel> joined;
  std::span<const FlatTile> flat;
};

extern const ProductTiles kProductTiles;

}  // namespace nnplay::NNP_ISA
