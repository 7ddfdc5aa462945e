// How CodedWeights are lowered.
//
// They get the view of a float32 constant, which views re-address as they do any other. A layer
// that finds them under its weights packs the codes, and only other readers make the floats exist.
#include <algorithm>

#include "converter/backend/lower/lowering.h"
#include "converter/backend/lower/narrow_panels.h"

namespace nnplay::converter {

std::unique_ptr<schema::PackingT> Lowering::PackedWeights::packing() const {
  if (format.type == NNP_WEIGHTS_FLOAT32) return nullptr;
  auto table = std::make_unique<schema::PackingT>();
  table->format = static_cast<schema::WeightFormat>(format.type);
  if (nnp_traits_of(format.type).has_scales != 0) table->block = format.block;
  table->has_zeros = format.has_zeros != 0;
  table->unit = format.unit;
  return table;
}

View Lowering::add_narrow(const NarrowTensor& tensor) {
  for (const auto& [buffer, known] : narrow_) {
    if (known.tensor == tensor) return known.view;
  }
  Buffer buffer{.memory = Memory::Weights};
  buffer.fill = [tensor](const Room& room) {
    const Tensor wide = tensor.widened();
    std::copy_n(wide.bytes().data(), wide.bytes().size(), room(std::ssize(wide.bytes())));
  };
  const Shape shape = shape_of(tensor.codes.shape());
  View view = add_buffer(std::move(buffer), {ElementType::F32, shape},
                         row_major(static_cast<int>(shape.size())));
  narrow_.emplace(view.buffer, Narrow{tensor, view});
  return view;
}

Lowering::PackedWeights Lowering::narrow_panels(const View& matrices, int batch_axes) {
  if (!is_narrow(matrices) || !is_stored(matrices)) return {};
  Narrow& narrow = narrow_.at(matrices.buffer);
  for (const auto& [packing, format] : narrow.packings) {
    if (packing.matrices == matrices && packing.batch_axes == batch_axes) {
      return {packing.packed, format};
    }
  }
  const std::optional<NarrowPanels> panels = NarrowPanels::of(narrow.tensor, matrices, batch_axes);
  if (!panels) return {};
  const Shape shape = joined(part_of(matrices.shape, 0, batch_axes), {panels->matrix_elements()});
  const int64_t bytes = element_count(shape).value() * size_of(panels->type());
  const auto fill = [write = *panels, bytes](const Room& room) { write(room(bytes)); };
  const View view = add_buffer({.memory = Memory::Weights, .fill = fill}, {panels->type(), shape},
                               row_major(batch_axes + 1));
  narrow.packings.emplace_back(Packing{matrices, batch_axes, view}, panels->packing());
  return {view, panels->packing()};
}

Lowering::PackedWeights Lowering::packed_weights(const View& matrices, int batch_axes) {
  const PackedWeights narrow = narrow_panels(matrices, batch_axes);
  return narrow.view ? narrow : PackedWeights{packed(matrices, batch_axes)};
}

bool lower_narrow_lookup(Lowering& lowering, const Node& node) {
  if (!takes_narrow({const_cast<Node*>(&node), 0})) return false;
  const View table = lowering.view(node.input(0));
  const Lowering::PackedWeights panels = lowering.narrow_panels(transposed(table, {1, 0}), 0);
  if (!panels.view) return false;
  const Value y = node.output();
  const Dim rows = element_count(part_of(y.shape(), 0, y.rank() - 1));
  const View indices =
      lowering.with_shape(sliced(lowering.view(node.input(1)), y.rank() - 1, 0, 1), {rows});
  const View result = lowering.allocate({y.element(), {rows, y.extent(-1)}}, row_major(2));
  schema::GatherT gather;
  gather.packing = panels.packing();
  lowering.emit(std::move(gather), {panels.view, indices}, {result}).arguments = {table.shape[0]};
  lowering.define(
      y, {result.buffer, result.type, 0, y.shape(), dense_strides(y.shape(), row_major(y.rank()))});
  return true;
}

template <>
void lower_node(Lowering& lowering, const Node& node, const CodedWeights& /*op*/) {
  lowering.define(node.output(), lowering.add_narrow(NarrowTensor::of(node)));
}

}  // namespace nnplay::converter
