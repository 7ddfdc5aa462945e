// Sequences whose length is known only in a run.
//
// Such a sequence is *packed* into two tensors, which branches and loops carry like any others: a
// vector of all the items' elements, and a table with a row for each item, of its offset and then
// its extents. Appending is a Concat on each, which a loop does in place.
//
// These functions take either kind of sequence, unless they say otherwise.
#pragma once

#include <optional>
#include <vector>

#include "converter/import/expansion/call.h"

namespace nnplay::converter {

/// What is known at conversion of a packed sequence's items, which have one type and one rank.
struct SequenceLayout {
  ElementType declared = ElementType::None;
  /// Those that all items share and that do not depend on data, and so hold throughout a run.
  std::vector<std::optional<Dim>> extents;
  /// The items' axis that is outermost in memory. The others follow it in their order.
  int outer_axis = 0;
  /// Whether the elements are the items in their order, and nothing else.
  bool is_compact = true;

  bool operator==(const SequenceLayout&) const = default;
};

/// A sequence of known length.
Operand sequence_of(std::vector<Operand> items);

Dim length_of(const Operand& sequence);

/// A layout that all of these can take. Nothing if one is no sequence, if their items differ in
/// type or rank, or if they have none.
std::optional<SequenceLayout> common_layout(const std::vector<Operand>& sequences);
/// The sequence in a layout that `common_layout` gave for it.
Operand packed(Graph& graph, const Operand& sequence, const SequenceLayout& layout);

/// The parts of `x` along `axis`, whose extents are the vector `sizes`. `each` is given if they are
/// all the same. Without `keeps_axis` they are 1, and the parts lack that axis.
Operand packed_parts(const Operand& x, int axis, Value sizes, const std::optional<Dim>& each,
                     bool keeps_axis);

// These take a packed sequence, and a position that is in range and not negative.

Operand item_at(const Operand& sequence, const Dim& position);
Operand with_item(const Operand& sequence, const Dim& position, const Operand& item);
Operand without_item(const Operand& sequence, const Dim& position);
/// The items along one of their axes, or along a new one.
Operand concatenated(const Operand& sequence, int64_t axis, bool new_axis);

}  // namespace nnplay::converter
