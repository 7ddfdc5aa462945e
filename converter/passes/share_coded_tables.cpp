// Stores once a table of codes that is both looked up and multiplied by bytes, as a language
// model's tied embedding is.
//
//   gather(coded), matmul(x, the same codes for bytes)   =>   both read the second
//
// The panels for bytes keep their scales in float16, which must hold them exactly.
#include <algorithm>

#include "converter/ir/builder/narrow_tensor.h"
#include "converter/passes/rewriting/rewrite.h"
#include "kernels/portable/conversions.h"

namespace nnplay::converter {
namespace {

bool has_half_scales(const NarrowTensor& tensor) {
  const std::optional<float> unit = tensor.q_unit();
  for (int64_t i = 0; unit && i < tensor.scales.count(); ++i) {
    const float scale = tensor.scales.at<float>(i) / *unit;
    if (nnp_from_f16(nnp_to_f16(scale)) != scale) return false;
  }
  return unit.has_value();
}

}  // namespace

int64_t share_coded_tables(Graph& graph) {
  std::vector<const Node*> for_bytes;
  for (const Node* node : graph.nodes()) {
    if (const auto* op = node->as<CodedWeights>(); op && op->takes_bytes) for_bytes.push_back(node);
  }
  const auto looks_up = [](const Use& use) { return is_row_lookup(*use.node); };
  return rewrite(graph, [&](Node& node) -> Value {
    const auto* op = node.as<CodedWeights>();
    if (op == nullptr || op->takes_bytes || for_bytes.empty() ||
        !std::ranges::all_of(node.output().uses(), looks_up))
      return {};
    NarrowTensor table = NarrowTensor::of(node);
    table.blocks.takes_bytes = true;
    const bool has_twin = std::ranges::any_of(for_bytes, [&](const Node* other) {
      return other->output().type() == node.output().type() && NarrowTensor::of(*other) == table;
    });
    // Lowering stores equal tensors once.
    return has_twin && has_half_scales(table) ? table.add_to(graph) : Value{};
  });
}

}  // namespace nnplay::converter
