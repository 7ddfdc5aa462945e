// The rows of a product as 16-bit integers, for one block of its weights. See schema/words.h.
#pragma once

#include <array>

#include "kernels/x86/row_terms.h"
#include "kernels/x86/tile_walk.h"

namespace nnplay::NNP_ISA {

class WordRows {
 public:
  /// From one row to the next, in twos of codes. An odd number of lines keeps a tile's in different
  /// sets of the cache.
  static constexpr int64_t kStride = NNP_WORD_DEPTH / 2 + NNP_PANEL_WIDTH;
  /// A tile may hang over the last row.
  static constexpr int64_t kMostRows = NNP_PRODUCT_MOST_ROWS + kMostGroupRows;
  static constexpr int64_t kScratchBytes = kMostRows * kStride * sizeof(int32_t);

  /// Codes `count` terms of each row, from the `first` on, into the product's scratch. In the
  /// middle of a sum, where a row of zeros would leave y as it is, such a row is left out.
  WordRows(const nnp_product& product, int64_t first, int64_t count, bool with_pair_sums);

  int64_t size() const { return size_; }
  /// Which of the product's rows this is.
  int64_t index(int64_t row) const { return index_[row]; }
  const int32_t* twos(int64_t row) const { return twos_ + row * kStride; }
  float step(int64_t row) const { return steps_[row]; }
  /// As a column's in schema/narrow_panels.h.
  int32_t pair_sum(int64_t row) const { return pair_sums_[row]; }

 private:
  int32_t* twos_;
  int64_t size_ = 0;
  std::array<int32_t, kMostRows> index_;
  std::array<float, kMostRows> steps_;
  std::array<int32_t, kMostRows> pair_sums_;
};

}  // namespace nnplay::NNP_ISA
