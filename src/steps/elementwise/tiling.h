// Cuts tensors of one shape and any strides into small matrices, for steps that treat each element
// alike and may therefore visit them in any order.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "src/steps/step.h"

namespace nnplay::player {

/// Reorders and merges the axes of `y` and of what it is made from, all in the same way, so that y
/// is written in the order of its memory. At least two axes remain: the last two are the *rows*
/// and the *columns*. Rejects the model if the shapes differ.
void arrange_axes(Tensor& y, std::span<Tensor> reads);

inline int64_t row_count(const Tensor& x) { return x.extent[x.rank - 2]; }
inline int64_t column_count(const Tensor& x) { return x.extent[x.rank - 1]; }
inline int64_t row_stride(const Tensor& x) { return x.stride[x.rank - 2]; }
inline int64_t column_stride(const Tensor& x) { return x.stride[x.rank - 1]; }

/// Whether x's memory runs down its columns and not along its rows.
inline bool is_transposed(const Tensor& x) {
  return row_stride(x) == 1 && (column_stride(x) > 1 || column_stride(x) < -1);
}

struct Tile {
  int64_t rows;
  int64_t columns;
  /// The index of the first element.
  std::array<int64_t, kMaxRank> origin;

  /// Where the tile starts in `x`, whose elements have `size` bytes.
  std::byte* in(const Frame& frame, const Tensor& x, int64_t size) const {
    int64_t offset = 0;
    for (int axis = 0; axis < x.rank; ++axis) offset += origin[axis] * x.stride[axis];
    return frame.at(x.address) + offset * size;
  }
};

class Tiling {
 public:
  Tiling() = default;
  /// Tiles of at most `area` elements, a multiple of 256, over an arranged tensor. They are whole
  /// rows if those fit, or squarer for the sake of a `transposed` operand.
  Tiling(const Tensor& y, int64_t area, bool transposed);

  int64_t count() const { return count_; }
  /// Of a whole tile; those on the edges are smaller.
  int64_t rows() const { return size_[rank_ - 2]; }
  int64_t columns() const { return size_[rank_ - 1]; }

  /// Calls `visit(tile)` for the tiles from `begin` up to `end`.
  template <class Visit>
  void for_each(int64_t begin, int64_t end, const Visit& visit) const {
    Tile tile{};
    if (begin != 0) seek(begin, tile);
    for (int64_t index = begin; index < end; ++index) {
      tile.rows = std::min(rows(), extent_[rank_ - 2] - tile.origin[rank_ - 2]);
      tile.columns = std::min(columns(), extent_[rank_ - 1] - tile.origin[rank_ - 1]);
      visit(tile);
      for (int axis = rank_ - 1; axis >= 0; --axis) {
        tile.origin[axis] += size_[axis];
        if (tile.origin[axis] < extent_[axis]) break;
        tile.origin[axis] = 0;
      }
    }
  }

 private:
  void seek(int64_t index, Tile& tile) const;

  int rank_ = 2;
  int64_t count_ = 0;
  std::array<int64_t, kMaxRank> extent_{};
  std::array<int64_t, kMaxRank> size_{};
};

}  // namespace nnplay::player
