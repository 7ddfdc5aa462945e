// Chooses the order of the axes and the shape of the tiles.
#include "src/steps/elementwise/tiling.h"

#include <cstdlib>

#include "src/steps/loops.h"

namespace nnplay::player {
namespace {

/// Tiles are cut at multiples of this many elements, which keeps vectors and cache lines whole.
constexpr int64_t kGrain = 16;
/// Each column of a transposed tile may lie on a page of its own; about this many stay in the TLB.
constexpr int64_t kTransposedWidth = 64;

/// The tensors whose axes move together.
struct Operands {
  Tensor& y;
  std::span<Tensor> reads;

  template <class Change>
  void each(const Change& change) const {
    change(y);
    for (Tensor& x : reads) change(x);
  }

  /// Moves an axis inwards to the place `to`, keeping the order of the others.
  void sink(int axis, int to) const {
    each([&](Tensor& x) {
      for (int at = axis; at < to; ++at) {
        std::swap(x.extent[at], x.extent[at + 1]);
        std::swap(x.stride[at], x.stride[at + 1]);
      }
    });
  }
};

void sort_by_stride(const Operands& operands) {
  const Tensor& y = operands.y;
  for (int axis = y.rank - 2; axis >= 0; --axis) {
    int to = axis;
    while (to + 1 < y.rank && std::abs(y.stride[to + 1]) > std::abs(y.stride[axis])) ++to;
    if (to != axis) operands.sink(axis, to);
  }
}

/// Drops the axes of extent 1, and joins neighbours along which every operand runs straight on.
void merge(const Operands& operands) {
  int rank = 0;
  for (int axis = 0; axis < operands.y.rank; ++axis) {
    const int64_t extent = operands.y.extent[axis];
    if (extent == 1) continue;
    bool joins = rank > 0;
    operands.each(
        [&](Tensor& x) { joins = joins && x.stride[rank - 1] == x.stride[axis] * extent; });
    if (!joins) ++rank;
    operands.each([&](Tensor& x) {
      x.extent[rank - 1] = joins ? x.extent[rank - 1] * extent : extent;
      x.stride[rank - 1] = x.stride[axis];
    });
  }
  operands.each([&](Tensor& x) {
    if (rank < 2) {
      x.extent = {1, rank == 1 ? x.extent[0] : 1};
      x.stride = {0, rank == 1 ? x.stride[0] : 1};
    }
    x.rank = std::max(rank, 2);
  });
}

/// The axis along which a read is contiguous, if that is not the columns; or else the innermost
/// one that gives a kernel a worthwhile amount of work.
int best_rows(const Operands& operands) {
  const Tensor& y = operands.y;
  const auto worthwhile = [&](int axis) { return y.extent[axis] * column_count(y) >= kGrain; };
  for (const Tensor& x : operands.reads) {
    if (std::abs(column_stride(x)) <= 1) continue;
    for (int axis = y.rank - 2; axis >= 0; --axis) {
      if (x.stride[axis] == 1 && worthwhile(axis)) return axis;
    }
  }
  for (int axis = y.rank - 2; axis >= 0; --axis) {
    if (worthwhile(axis)) return axis;
  }
  return y.rank - 2;
}

/// The size, at most `limit`, of the fewest nearly equal pieces that cover `extent`.
int64_t piece_size(int64_t extent, int64_t limit) {
  if (extent <= limit) return extent;
  const int64_t grain = limit >= kGrain ? kGrain : 1;
  const int64_t grains = divide_up(extent, grain);
  return divide_up(grains, divide_up(grains, limit / grain)) * grain;
}

}  // namespace

void arrange_axes(Tensor& y, std::span<Tensor> reads) {
  const auto extents = [](const Tensor& x) { return std::span(x.extent.data(), x.rank); };
  for (const Tensor& x : reads) {
    require(std::ranges::equal(extents(x), extents(y)),
            "a copy or map's operands must have one shape");
  }
  const Operands operands{y, reads};
  if (std::ranges::count(extents(y), 0) != 0) {
    operands.each([](Tensor& x) { x = {.address = x.address, .type = x.type, .rank = 2}; });
    return;
  }
  for (int axis = 0; axis < y.rank; ++axis) {
    require(y.stride[axis] != 0 || y.extent[axis] == 1, "a write must not have a stride of zero");
  }
  sort_by_stride(operands);
  merge(operands);
  operands.sink(best_rows(operands), y.rank - 2);
}

Tiling::Tiling(const Tensor& y, int64_t area, bool transposed) : rank_(y.rank), extent_(y.extent) {
  if (column_count(y) == 0) return;
  const int64_t fewest_rows =
      transposed ? std::min(row_count(y), std::max(kGrain, area / kTransposedWidth)) : 1;
  size_.fill(1);
  size_[rank_ - 1] = piece_size(column_count(y), area / fewest_rows);
  size_[rank_ - 2] = piece_size(row_count(y), area / columns());
  count_ = 1;
  for (int axis = 0; axis < rank_; ++axis) count_ *= divide_up(extent_[axis], size_[axis]);
}

void Tiling::seek(int64_t index, Tile& tile) const {
  for (int axis = rank_ - 1; axis >= 0; --axis) {
    const int64_t count = divide_up(extent_[axis], size_[axis]);
    tile.origin[axis] = index % count * size_[axis];
    index /= count;
  }
}

}  // namespace nnplay::player
