// The tiles of the paired product, for rows that are ready to be paired.
#pragma once

#include "kernels/product.h"
#include "kernels/simd/vector.h"
#include "kernels/x86/tile_walk.h"
#include "schema/pairing.h"

namespace nnplay::avx512 {

inline constexpr int kTallestPairedTile = tallest_tile(1);
inline constexpr int64_t kScaledStripFloats = int64_t{kWalkedPanels} * kLanes * NNP_PAIRING_DEPTH;

/// From one row to the next. An odd number of lines keeps a tile's in different sets of the cache.
inline constexpr int64_t kPairedRowFloats = NNP_PAIRING_DEPTH + kLanes;

/// Rows of a. A tile's worth past the last must be readable.
struct TileRows {
  const float* first;
  int64_t count;
  /// For each: its row of y, its sum of a0 a1, and what its sums are multiplied by.
  const int32_t* index;
  const float* pair_sums;
  const float* scales;
};

/// Some terms of a sum, for whole panels.
struct PairedJob {
  /// Its rows are left to `multiply_tiles`.
  TileWalk walk;
  /// For each column. Without sums, no terms are paired. Scales may be null.
  const float* pair_sums;
  const float* scales;
  nnp_epilogue epilogue;
  /// With scales, kScaledStripFloats.
  float* scratch;
};

void multiply_tiles(const PairedJob& job, const TileRows& rows);

}  // namespace nnplay::avx512
