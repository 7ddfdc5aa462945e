#include "converter/import/expansion/halves.h"

#include "converter/ir/graph/quantized_primitives.h"

namespace nnplay::converter {
namespace {

/// Whether `x` is a 16-bit value that may have more bits than its type.
bool may_be_unrounded(const Operand& x) {
  if (!x.value || x.declared == ElementType::None || x.declared == computed_type(x.declared)) {
    return false;
  }
  const Node& maker = *under_views(x.value).node;
  const auto* function = maker.as<Elementwise>();
  const bool widens =
      function != nullptr && function->op == MapOp::Cast && maker.input(0).element() == x.declared;
  // Coded weights must reach their layer as they are.
  return !widens && !maker.as<CodedWeights>();
}

}  // namespace

void mark_halves(const Results& results, const Node& last_old) {
  for (const Operand& result : results) {
    if (!may_be_unrounded(result)) continue;
    Node& maker = *under_views(result.value).node;
    if (last_old.precedes(maker) && maker.subgraphs.empty()) maker.declared = result.declared;
  }
}

Value as_declared(const Operand& operand) {
  const Value x = operand.value;
  if (!may_be_unrounded(operand)) return x;
  const bool is_initializer = is_constant(x) && under_views(x).node->declared == ElementType::None;
  return is_initializer ? x : converted(x, operand.declared).value;
}

}  // namespace nnplay::converter
