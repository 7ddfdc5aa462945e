// How sorting and selection are lowered. Their steps read any strides.
#include "converter/backend/lower/lowering.h"
#include "converter/ir/graph/selection_primitives.h"

namespace nnplay::converter {
namespace {

/// For a primitive whose inputs and outputs are its step's reads and writes, in their order.
template <class Operation>
void emit_with_dense_outputs(Lowering& lowering, const Node& node, Operation operation) {
  std::vector<View> reads;
  std::vector<View> writes;
  for (const Value x : node.inputs()) reads.push_back(lowering.view(x));
  for (const Value y : node.outputs()) writes.push_back(lowering.allocate(y, row_major(y.rank())));
  lowering.emit(std::move(operation), reads, writes);
}

}  // namespace

template <>
void lower_node(Lowering& lowering, const Node& node, const Sort& op) {
  emit_with_dense_outputs(lowering, node, schema::SortT{.descending = op.descending});
}

template <>
void lower_node(Lowering& lowering, const Node& node, const NonZero& /*op*/) {
  emit_with_dense_outputs(lowering, node, schema::NonZeroT{});
}

template <>
void lower_node(Lowering& lowering, const Node& node, const Nms& op) {
  emit_with_dense_outputs(lowering, node, schema::NmsT{.centred = op.centred});
}

template <>
void lower_node(Lowering& lowering, const Node& node, const Trees& op) {
  emit_with_dense_outputs(lowering, node, *op.table);
}

template <>
void lower_node(Lowering& lowering, const Node& node, const Reinterpret& /*op*/) {
  const View x = lowering.view(node.input(0));
  lowering.copy(x, lowering.allocate(node.output(), order_of(x)));
}

}  // namespace nnplay::converter
