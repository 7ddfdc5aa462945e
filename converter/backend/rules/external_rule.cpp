// How a user's layer is lowered. It sees every tensor as ONNX has it: dense and row-major.
#include <algorithm>

#include "converter/backend/lower/lowering.h"
#include "converter/ir/graph/external_primitive.h"

namespace nnplay::converter {

template <>
void lower_node(Lowering& lowering, const Node& node, const External& op) {
  std::vector<View> reads;
  std::vector<View> writes;
  for (const Value x : node.inputs()) {
    const View view = lowering.view(x);
    const Order order = row_major(view.rank());
    reads.push_back(is_dense(view, order) ? view : lowering.copied(view, order));
  }
  for (const Value y : node.outputs()) writes.push_back(lowering.allocate(y, row_major(y.rank())));

  schema::ExternalT operation;
  flatbuffers::GetRoot<schema::External>(op.table.data())->UnPackTo(&operation);
  lowering.emit(std::move(operation), reads, writes).arguments = {op.scratch_bytes};
  std::vector<const nnp_layer*>& layers = lowering.program().layers;
  if (std::ranges::count(layers, op.layer) == 0) layers.push_back(op.layer);
}

}  // namespace nnplay::converter
