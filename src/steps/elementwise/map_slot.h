// How a `map` step's kernels reach a slot: in its tensor if they can, or else through a buffer.
//
// Kernels work on lanes, along rows that are contiguous or constant. A tensor with a smaller type
// or other strides is *staged*: copied and converted into a buffer one tile at a time, or for y,
// converted and copied out of one.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/map.h"
#include "src/steps/elementwise/tiling.h"
#include "src/steps/step.h"

namespace nnplay::player {

struct MapSlot {
  enum class Access : uint8_t {
    kInPlace,
    kStaged,
    /// A short row that every row repeats, staged as a whole tile. The tile serves for as long as
    /// the row stays the same, and lets kernels run over it as one long row.
    kRepeated,
    kTemporary
  };

  /// For an arranged tensor.
  static MapSlot for_read(const Tensor& x, const Tiling& tiling);
  static MapSlot for_write(const Tensor& y, const Tiling& tiling);
  /// For one whose bytes a kernel takes where they lie.
  static MapSlot for_bytes(const Tensor& x);
  static MapSlot temporary(const Tiling& tiling);

  /// Whether a read or write has to be staged, whatever the tiles.
  static bool stages_read(const Tensor& x);
  static bool stages_write(const Tensor& y);
  /// Whether x is one short row over and over.
  static bool may_repeat(const Tensor& x);

  /// Whether the rows of a whole tile run straight on, so that they can be taken as one.
  bool is_flat(const Tiling& tiling) const {
    return tiling.rows() == 1 || row_stride == step * tiling.columns();
  }

  Access access = Access::kTemporary;
  /// Of the tensor's elements.
  int size = 0;
  /// As the kernels see them.
  int64_t row_stride = 0;
  int64_t step = 1;
  /// The buffer's place in the thread's scratch.
  int64_t buffer = 0;
};

/// Moves tiles between tensors and buffers. `spare` is a buffer for elements that are not yet, or
/// no longer, lanes.
struct MapStager {
  const nnp_kernels& kernels;
  const Tiling& tiling;
  std::byte* spare;

  void load(const MapSlot& slot, const Tensor& x, const Tile& tile, const std::byte* from,
            std::byte* buffer) const;
  void store(const Tensor& y, const Tile& tile, const std::byte* buffer, std::byte* to) const;
};

}  // namespace nnplay::player
