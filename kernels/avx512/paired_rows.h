// Copies a block's rows for the paired product, and decides which of them may be paired.
#pragma once

#include <array>

#include "kernels/avx512/paired_tiles.h"
#include "schema/pairing.h"

namespace nnplay::avx512 {

class PairedRows {
 public:
  /// Either list may be followed by rows that only fill its last tile.
  static constexpr int64_t kMostRows = NNP_PRODUCT_MOST_ROWS + 2 * kTallestPairedTile;
  static constexpr int64_t kScratchFloats = kMostRows * kPairedRowFloats;

  /// Takes `terms` of each row, from `first` on. A row that is the product's `zeros` is left out.
  PairedRows(const nnp_product& product, int64_t first, int64_t terms, float* scratch);

  /// Scaled to the level of the weights.
  TileRows paired() const { return list(0, paired_); }
  /// Those that the guard turned down, as they are.
  TileRows plain() const { return list(paired_ + kTallestPairedTile, plain_); }

 private:
  TileRows list(int64_t first, int64_t count) const {
    return {copies_ + first * kPairedRowFloats, count, &index_[first], &pair_sums_[first],
            &scales_[first]};
  }

  float* copies_;
  int64_t paired_ = 0;
  int64_t plain_ = 0;
  std::array<int32_t, kMostRows> index_;
  std::array<float, kMostRows> pair_sums_;
  std::array<float, kMostRows> scales_;
};

}  // namespace nnplay::avx512
