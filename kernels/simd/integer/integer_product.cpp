// Drives the integer product's tiles: panel by panel, and down the rows of each.
//
// As in product.cpp, a panel is read from memory once, and its tiles prefetch the next.
#include <algorithm>

#include "kernels/simd/integer/integer_tiles.h"

namespace nnplay::NNP_ISA {
namespace {

/// Rows shared out evenly among as few tiles as will hold them.
class Tiling {
 public:
  Tiling(std::span<const IntegerTile> kernels, int64_t rows) : kernels_(kernels), rows_(rows) {
    const int64_t tiles = (rows + std::ssize(kernels) - 1) / std::ssize(kernels);
    height_ = rows / tiles;
    taller_rows_ = rows % tiles * (height_ + 1);
    prefetch_step_ = (kCacheLine + tiles - 1) / tiles;
  }

  void run(IntegerStrip& strip) const {
    strip.next.step = prefetch_step_;
    if (taller_rows_ > 0) kernels_[height_](strip, 0, taller_rows_);
    kernels_[height_ - 1](strip, taller_rows_, rows_);
  }

 private:
  std::span<const IntegerTile> kernels_;
  int64_t rows_;
  int64_t height_;
  int64_t taller_rows_;
  int64_t prefetch_step_;
};

void aim(IntegerStrip& strip, int64_t column, int64_t width) {
  const nnp_integer_product& product = strip.product;
  const int64_t depth = product.runs * product.run_length;
  strip.b = product.b + column * depth;
  strip.column = column;
  strip.columns = std::min(width, product.columns - column);
  // After the last panel come, most likely, the next layer's weights.
  strip.next.at = reinterpret_cast<const char*>(strip.b + width * depth);
  if (product.headrooms != nullptr) {
    strip.headrooms = product.headrooms + column / NNP_PANEL_WIDTH * (depth / NNP_TERM_MULTIPLE);
  }
  const int32_t* offsets = product.epilogue.offsets;
  for (int64_t j = 0; j < width; j += kLanes) {
    const auto part = [&](const int32_t* row) { return load_padded(row + column + j, width - j); };
    const Integers offset = offsets != nullptr ? part(offsets) : Integers(0);
    store(strip.starts + j, offset - Integers(product.a_zero) * part(product.column_sums));
  }
}

}  // namespace

void multiply_in_tiles(const nnp_integer_product& product, const IntegerTiles& tiles) {
  if (product.rows == 0) return;
  const auto headroom = static_cast<uint8_t>(product.headroom);
  IntegerStrip strip{.product = product,
                     .epilogue = IntegerEpilogue(product.epilogue),
                     .headrooms = &headroom,
                     .headroom_step = product.headrooms != nullptr ? 1 : 0};
  int64_t column = 0;
  if (product.rows <= std::ssize(tiles.flat)) {
    const FlatIntegerTile& flat = tiles.flat[product.rows - 1];
    const int64_t width = flat.panels * NNP_PANEL_WIDTH;
    for (; column + width <= product.columns; column += width) {
      aim(strip, column, width);
      flat.kernel(strip, 0, product.rows);
    }
  }
  if (!tiles.paired.empty() && column + kJoinedWidth < product.columns) {
    constexpr int64_t kWidth = int64_t{2} * NNP_PANEL_WIDTH;
    const Tiling paired(tiles.paired, product.rows);
    for (; column + kJoinedWidth < product.columns; column += kWidth) {
      aim(strip, column, kWidth);
      paired.run(strip);
    }
  }
  const Tiling wide(tiles.wide, product.rows);
  for (; column + NNP_HALF_PANEL_WIDTH < product.columns; column += NNP_PANEL_WIDTH) {
    aim(strip, column, NNP_PANEL_WIDTH);
    wide.run(strip);
  }
  if (column >= product.columns) return;
  aim(strip, column, NNP_HALF_PANEL_WIDTH);
  Tiling(tiles.half, product.rows).run(strip);
}

}  // namespace nnplay::NNP_ISA
