// What the integer product's driver asks of an instruction set: tiles that keep their sums in
// registers. All that surrounds a tile's inner loop is here, and the same on every set.
#pragma once

#include <span>

#include "kernels/simd/integer/integer_epilogue.h"
#include "kernels/simd/product/tile_frame.h"

namespace nnplay::NNP_ISA {

inline constexpr int kMostFlatPanels = 4;

/// One panel, or those of a paired or flat tile, for all the rows of a product.
struct IntegerStrip {
  nnp_integer_product product;
  IntegerEpilogue epilogue;
  /// The panel, its first column, and how many of its columns exist in y.
  const int8_t* b;
  int64_t column;
  int64_t columns;
  /// What each column's sums start at: its offset, less the share of a's zero.
  int32_t starts[kMostFlatPanels * NNP_PANEL_WIDTH];
  /// The next panel. Tiles advance it twice for every NNP_TERM_MULTIPLE terms, or leap as far.
  Stream next;
  /// The headroom of the panel's first 8 terms, and how far on that of the next 8 lies: 1 or 0.
  const uint8_t* headrooms;
  int64_t headroom_step;
};

/// Computes the rows from `begin` up to `end`, which make a whole number of tiles.
using IntegerTile = void (*)(IntegerStrip& strip, int64_t begin, int64_t end);

/// For so few rows that memory sets the pace: it serves several streams faster than one.
struct FlatIntegerTile {
  IntegerTile kernel;
  int64_t panels;
};

/// Element i of each is for tiles of i + 1 rows.
struct IntegerTiles {
  std::span<const IntegerTile> wide;
  std::span<const IntegerTile> half;
  /// May be empty.
  std::span<const FlatIntegerTile> flat;
  /// For two whole panels. May be empty.
  std::span<const IntegerTile> paired;
};

void multiply_in_tiles(const nnp_integer_product& product, const IntegerTiles& tiles);

/// Each set defines this, choosing its tiles.
void multiply_integers(const nnp_integer_product* product);
/// And this, if it has a table for CPUs with an instruction for dot products.
void multiply_integers_by_dots(const nnp_integer_product* product);

/// `Tile` derives from this, and adds `accumulate(strip, row, next)`.
template <class Tile, int kRows, int kVectors>
class IntegerTileFrame {
 public:
  [[gnu::flatten]] static void run(IntegerStrip& strip, int64_t begin, int64_t end) {
    Stream next = strip.next;
    for (int64_t row = begin; row < end; row += kRows) {
      Tile tile;
      unrolled<kRows * kVectors>(
          [&](int i) { tile.sums_[i] = load(strip.starts + i % kVectors * kLanes); });
      tile.accumulate(strip, row, next);
      strip.epilogue.finish<kRows, kVectors>(tile.sums_, row, strip.column, strip.columns);
    }
    strip.next = next;
  }

 protected:
  Integers& sum(int r, int v) { return sums_[r * kVectors + v]; }

 private:
  friend Tile;
  IntegerTileFrame() = default;

  Integers sums_[kRows * kVectors];
};

}  // namespace nnplay::NNP_ISA
