#include "converter/import/expansion/packed_sequence.h"

#include <algorithm>

#include "converter/import/expansion/subgraphs.h"

namespace nnplay::converter {
namespace {

Value elements_of(const Operand& sequence) { return sequence.sequence->front().value; }
Value table_of(const Operand& sequence) { return sequence.sequence->back().value; }

Operand packed_from(Value elements, Value table, const SequenceLayout& layout) {
  Operand sequence = sequence_of({elements, table});
  sequence.layout = std::make_shared<const SequenceLayout>(layout);
  return sequence;
}

std::optional<Dim> unless_from_data(const Dim& extent) {
  return extent.from_data() ? std::nullopt : std::optional(extent);
}

SequenceLayout layout_for(const Operand& item) {
  SequenceLayout layout{item.declared};
  for (const Dim& extent : item.value.shape()) layout.extents.push_back(unless_from_data(extent));
  return layout;
}

/// Keeps of `layout` what holds for `other` too. False if the two cannot be in one sequence.
bool widen_layout(SequenceLayout& layout, const SequenceLayout& other) {
  if (layout.declared != other.declared || layout.extents.size() != other.extents.size()) {
    return false;
  }
  for (size_t axis = 0; axis < layout.extents.size(); ++axis) {
    if (layout.extents[axis] != other.extents[axis]) layout.extents[axis].reset();
  }
  layout.is_compact = layout.is_compact && other.is_compact;
  return true;
}

Value to_elements(Value x, int outer_axis) {
  if (outer_axis != 0) x = move_axis(x, outer_axis, 0);
  return reshape(x, {element_count(x.shape())});
}

Value from_elements(Value elements, Shape shape, int outer_axis) {
  if (outer_axis == 0) return reshape(elements, shape);
  std::rotate(shape.begin(), shape.begin() + outer_axis, shape.begin() + outer_axis + 1);
  return move_axis(reshape(elements, shape), 0, outer_axis);
}

Value table_row(Value item, const Dim& offset) {
  return unsqueeze(dims(item.graph(), joined({offset}, item.shape())), {0});
}

bool knows_every_extent(const SequenceLayout& layout) {
  return std::ranges::count(layout.extents, std::optional<Dim>()) == 0;
}

Operand packed_list(Graph& graph, const std::vector<Operand>& items, const SequenceLayout& layout) {
  const auto nothing = [&](ElementType type, const std::vector<int64_t>& shape) {
    return constant(graph, Tensor::of_integers({}, type).reshaped(shape));
  };
  std::vector<Value> elements = {nothing(computed_type(layout.declared), {0})};
  std::vector<Value> rows = {nothing(ElementType::I64, {0, 1 + std::ssize(layout.extents)})};
  Dim offset = 0;
  for (const Operand& item : items) {
    elements.push_back(to_elements(item.value, layout.outer_axis));
    rows.push_back(table_row(item.value, offset));
    offset = running_sum(offset, elements.back().extent(0));
  }
  const Value all = concat(elements, 0);
  return packed_from(all, concat(rows, 0), layout);
}

/// The items, copied one after another into an empty sequence of this layout.
Operand repacked(Graph& graph, const Operand& sequence, const SequenceLayout& layout) {
  const auto append = [](Graph& /*body*/, const Dim& at, const std::vector<Operand>& carried,
                         const std::vector<Operand>& captures) {
    const Operand item = item_at(captures[0], at);
    return Iteration{.carried = {with_item(carried[0], length_of(carried[0]), item)}};
  };
  return loop(graph, length_of(sequence), 1, {packed_list(graph, {}, layout)}, {sequence},
              append)[0];
}

/// The items' shape, with the sum of their extents along `summed_axis`, if there is one. They must
/// agree on the other axes.
Shape shared_shape(const Operand& sequence, std::optional<int> summed_axis) {
  const SequenceLayout& layout = *sequence.layout;
  const Value table = table_of(sequence);
  Shape shape;
  for (int axis = 0; axis < std::ssize(layout.extents); ++axis) {
    if (layout.extents[axis]) {
      shape.push_back(*layout.extents[axis]);
      continue;
    }
    const Value column = pick(table, 1, 1 + axis);
    const Symbol like{.name = "the items' extent", .min = 0};
    if (axis == summed_axis) {
      shape.push_back(read_dims(reduce(ReduceOp::Sum, column, {0}), like)[0]);
      continue;
    }
    const Shape range = read_dims(
        concat({reduce(ReduceOp::Min, column, {0}), reduce(ReduceOp::Max, column, {0})}, 0), like);
    shape.push_back(require_equal(table.graph(), range[0], range[1],
                                  fmt::format("items' extents on axis {}", axis)));
  }
  return shape;
}

}  // namespace

Operand sequence_of(std::vector<Operand> items) {
  Operand operand;
  operand.sequence = std::make_shared<const std::vector<Operand>>(std::move(items));
  return operand;
}

Dim length_of(const Operand& sequence) {
  return sequence.layout ? table_of(sequence).extent(0) : std::ssize(*sequence.sequence);
}

std::optional<SequenceLayout> common_layout(const std::vector<Operand>& sequences) {
  std::vector<SequenceLayout> layouts;
  std::optional<int> outer_axis;
  for (const Operand& each : sequences) {
    if (!each.sequence) return std::nullopt;
    if (each.layout) {
      const int own = layouts.emplace_back(*each.layout).outer_axis;
      outer_axis = outer_axis.value_or(own) == own ? own : 0;
    } else {
      for (const Operand& item : *each.sequence) layouts.push_back(layout_for(item));
    }
  }
  if (layouts.empty()) return std::nullopt;
  SequenceLayout common = layouts[0];
  common.outer_axis = outer_axis.value_or(0);
  for (const SequenceLayout& each : layouts) {
    if (!widen_layout(common, each)) return std::nullopt;
  }
  return common;
}

Operand packed(Graph& graph, const Operand& sequence, const SequenceLayout& layout) {
  if (!sequence.layout) return packed_list(graph, *sequence.sequence, layout);
  const bool lies_so = sequence.layout->outer_axis == layout.outer_axis &&
                       (sequence.layout->is_compact || !layout.is_compact);
  const Operand moved = lies_so ? sequence : repacked(graph, sequence, layout);
  return packed_from(elements_of(moved), table_of(moved), layout);
}

Operand packed_parts(const Operand& x, int axis, Value sizes, const std::optional<Dim>& each,
                     bool keeps_axis) {
  SequenceLayout layout = layout_for(x);
  Shape others = x.value.shape();
  others.erase(others.begin() + axis);
  std::vector<Value> columns;
  for (const Dim& extent : others) columns.push_back(scalar_like(sizes, extent));
  if (keeps_axis) {
    columns.insert(columns.begin() + axis, sizes);
    layout.extents[axis] = each ? unless_from_data(*each) : std::nullopt;
    layout.outer_axis = axis;
  } else {
    layout.extents.erase(layout.extents.begin() + axis);
  }
  columns.insert(columns.begin(), prefix(ReduceOp::Sum, sizes, 0, true) * element_count(others));
  for (Value& column : columns) column = unsqueeze(broadcast_to(column, sizes.shape()), {1});
  return packed_from(to_elements(x.value, axis), concat(columns, 1), layout);
}

Operand item_at(const Operand& sequence, const Dim& position) {
  const SequenceLayout& layout = *sequence.layout;
  const bool is_regular = layout.is_compact && knows_every_extent(layout);
  Shape row(1 + layout.extents.size());
  if (!is_regular) {
    row = read_dims(pick(table_of(sequence), 0, position), {.name = "an item's size", .min = 0});
  }
  Shape shape;
  for (const std::optional<Dim>& known : layout.extents) {
    shape.push_back(known.value_or(row[1 + shape.size()]));
  }
  const Dim count = element_count(shape);
  const Value own = slice(elements_of(sequence), 0, is_regular ? position * count : row[0], count);
  return {from_elements(own, shape, layout.outer_axis), layout.declared};
}

Operand with_item(const Operand& sequence, const Dim& position, const Operand& item) {
  SequenceLayout layout = *sequence.layout;
  if (!widen_layout(layout, layout_for(item))) {
    refuse(
        "a sequence whose length is known only in a run needs tensors of one type and rank; fix "
        "its length with --shape, --dim or --const");
  }
  const Value table = table_of(sequence);
  const Dim later = length_of(sequence) - position;
  layout.is_compact = layout.is_compact && later == 0;
  const Value elements = elements_of(sequence);
  const Value all = concat({elements, to_elements(item.value, layout.outer_axis)}, 0);
  const std::vector rows = {slice(table, 0, 0, position), table_row(item.value, elements.extent(0)),
                            slice(table, 0, position, later)};
  return packed_from(all, concat(rows, 0), layout);
}

Operand without_item(const Operand& sequence, const Dim& position) {
  SequenceLayout layout = *sequence.layout;
  layout.is_compact = false;
  const Value table = table_of(sequence);
  const std::vector rows = {slice(table, 0, 0, position),
                            slice(table, 0, position + 1, length_of(sequence) - position - 1)};
  return packed_from(elements_of(sequence), concat(rows, 0), layout);
}

Operand concatenated(const Operand& sequence, int64_t axis, bool new_axis) {
  Graph& graph = table_of(sequence).graph();
  const Dim length = length_of(sequence);
  require(graph, less(0, length), "the sequence is empty, so there is nothing to concatenate");
  SequenceLayout layout = *sequence.layout;
  const int at = normalise_axis(axis, static_cast<int>(layout.extents.size()) + (new_axis ? 1 : 0));
  const bool is_ragged = !new_axis && !layout.extents[at];
  const Shape shape = shared_shape(sequence, is_ragged ? std::optional(at) : std::nullopt);
  layout.is_compact = true;
  if (is_ragged) layout.outer_axis = at;
  const Value elements = elements_of(packed(graph, sequence, layout));
  if (is_ragged) return {from_elements(elements, shape, at), layout.declared};

  Shape stored = joined({length}, shape);
  const auto outer = stored.begin() + 1 + layout.outer_axis;
  if (layout.outer_axis != 0) std::rotate(stored.begin() + 1, outer, outer + 1);
  Value stack = reshape(elements, stored);
  if (layout.outer_axis != 0) stack = move_axis(stack, 1, 1 + layout.outer_axis);
  stack = move_axis(stack, 0, at);
  return {new_axis ? stack : merge_axes(stack, at, at + 2), layout.declared};
}

}  // namespace nnplay::converter
