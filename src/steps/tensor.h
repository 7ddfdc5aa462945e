// A step's operand once it is bound: where it lies, and its type, extents and strides.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "schema/element_type.h"
#include "src/base/error.h"

namespace nnplay::player {

/// A place in one of the player's memories. Inputs and the arena move between runs, so a step
/// keeps this and asks the `Frame` for the pointer.
struct Address {
  static constexpr uint32_t kWeightsBlock = 1;

  /// Block 0 is no memory: with offset 0, the null pointer of an absent operand.
  uint32_t block = 0;
  int64_t offset = 0;

  explicit operator bool() const { return block != 0; }
};

/// An operand with its registers evaluated. Every element lies inside its memory and is aligned
/// for its type, and the product of the extents fits in 64 bits.
struct Tensor {
  Address address;
  ElementType type = ElementType::None;
  /// The address does not tell: the arena goes by several blocks, one for each output in it.
  bool in_arena = false;
  int rank = 0;
  std::array<int64_t, kMaxRank> extent{};
  /// In elements. Along an axis of extent 1 it is 0, as are all those of an empty tensor.
  std::array<int64_t, kMaxRank> stride{};

  /// False for an optional operand that is absent.
  explicit operator bool() const { return static_cast<bool>(address); }

  int64_t elements() const {
    int64_t count = 1;
    for (int axis = 0; axis < rank; ++axis) count *= extent[axis];
    return count;
  }

  bool contiguous(int axis) const { return extent[axis] == 1 || stride[axis] == 1 || !elements(); }

  bool is(ElementType element, std::initializer_list<int64_t> extents) const {
    return type == element && std::ranges::equal(extents, std::span(extent).first(rank));
  }

  /// Whether its elements follow each other in row-major order, with no gaps.
  bool dense() const {
    int64_t expected = 1;
    for (int axis = rank - 1; axis >= 0; expected *= extent[axis--]) {
      if (extent[axis] != 1 && stride[axis] != expected) return elements() == 0;
    }
    return true;
  }
};

/// The bytes from `begin` up to `end`, counted from the start of a block.
struct ByteRange {
  int64_t begin = 0;
  int64_t end = 0;
};

/// The smallest range that holds every element.
inline ByteRange reach_of(const Tensor& tensor) {
  if (tensor.elements() == 0) return {};
  const int element_size = size_of(tensor.type);
  ByteRange range = {tensor.address.offset, checked_add(tensor.address.offset, element_size)};
  for (int axis = 0; axis < tensor.rank; ++axis) {
    const int64_t span =
        checked_mul(checked_mul(tensor.stride[axis], tensor.extent[axis] - 1), element_size);
    int64_t& side = span < 0 ? range.begin : range.end;
    side = checked_add(side, span);
  }
  return range;
}

}  // namespace nnplay::player
