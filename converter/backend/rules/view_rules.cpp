// How constants, sizes and views are lowered. Most emit no step.
#include <utility>

#include "converter/backend/lower/lowering.h"

namespace nnplay::converter {

template <>
void lower_node(Lowering& lowering, const Node& node, const Constant& op) {
  lowering.define(node.output(), lowering.add_constant(op.tensor));
}

template <>
void lower_node(Lowering& lowering, const Node& node, const Dims& op) {
  View values = lowering.allocate({ElementType::I64, {std::ssize(op.values)}}, {0});
  lowering.emit(schema::StoreRegistersT{}, {}, {values}).arguments = op.values;

  const Value y = node.output();
  if (y.element() == ElementType::I32 && !lowering.target().may_retype_memory) {
    schema::MapT to_int32{.slots = 2};
    to_int32.code.emplace_back(MapOp::Cast, ElementType::I64, y.element(), 1, 0, 0, 0, 0.0F, 0.0F);
    const View wide = std::exchange(values, lowering.allocate({y.element(), values.shape}, {0}));
    lowering.emit(std::move(to_int32), {wide}, {values});
  } else {
    // Elements are little-endian, so a smaller type is the start of each int64.
    values.type = y.element();
    values.strides[0] = size_of(ElementType::I64) / size_of(y.element());
  }
  lowering.define(y, *reshaped(values, y.shape()));
}

template <>
void lower_node(Lowering& lowering, const Node& node, const ReadDims& op) {
  const View values = lowering.with_contiguous(lowering.view(node.input(0)), 0);
  schema::LoadRegistersT load;
  load.only_shortens = std::ranges::all_of(
      op.symbols, [](const Dim& each) { return each.symbols()[0]->only_shortens; });
  lowering.emit(std::move(load), {values}, {}).defines = op.symbols;
  lowering.begin_segment();
}

template <>
void lower_node(Lowering& lowering, const Node& /*node*/, const Check& op) {
  lowering.add_check(op);
}

template <>
void lower_node(Lowering& lowering, const Node& node, const Reshape& /*op*/) {
  const Value y = node.output();
  const View x = lowering.view(node.input(0));
  const std::optional<View> same = reshaped(x, y.shape());
  lowering.define(y, same ? *same : lowering.with_shape(x, y.shape(), wanted_order(y)));
}

template <>
void lower_node(Lowering& lowering, const Node& node, const Transpose& op) {
  lowering.define(node.output(), transposed(lowering.view(node.input(0)), op.permutation));
}

template <>
void lower_node(Lowering& lowering, const Node& node, const Broadcast& /*op*/) {
  const Value y = node.output();
  lowering.define(y, broadcast_to(lowering.view(node.input(0)), y.shape()));
}

template <>
void lower_node(Lowering& lowering, const Node& node, const Slice& op) {
  const Value y = node.output();
  lowering.define(
      y, sliced(lowering.view(node.input(0)), op.axis, op.start, y.extent(op.axis), op.step));
}

template <>
void lower_node(Lowering& lowering, const Node& node, const Windows& op) {
  View view = lowering.view(node.input(0));
  view.shape = node.output().shape();
  view.strides.push_back(view.strides[op.axis] * op.dilation);
  view.strides[op.axis] *= op.step;
  lowering.define(node.output(), view);
}

void append_parts(Lowering& lowering, const Node& concat, const View& y) {
  const int axis = concat.as<Concat>()->axis;
  lowering.define(concat.output(), y);
  Dim start = concat.input(0).extent(axis);
  for (size_t i = 1; i < concat.inputs().size(); ++i) {
    const View part = lowering.view(concat.input(i));
    View place = sliced(y, axis, start, part.shape[axis]);
    place.shape = part.shape;
    lowering.copy(part, place);
    start = running_sum(start, part.shape[axis]);
  }
}

template <>
void lower_node(Lowering& lowering, const Node& node, const Concat& op) {
  if (lower_state_append(lowering, node) || lower_carried_append(lowering, node)) return;
  std::vector<View> parts;
  for (const Value part : node.inputs()) parts.push_back(lowering.view(part));
  const View y = lowering.allocate(node.output(), order_for(node.output(), parts));
  Dim start = 0;
  for (const View& part : parts) {
    View place = sliced(y, op.axis, start, part.shape[op.axis]);
    place.shape = part.shape;
    lowering.copy(part, place).places_part = true;
    start = running_sum(start, part.shape[op.axis]);
  }
}

}  // namespace nnplay::converter
