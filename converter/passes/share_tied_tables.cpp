// For --optimize size: multiplies by a tied embedding where it lies, so that it is stored once.
//
//   gather(table, ..), matmul(x, transpose(table))   =>   .., transpose(matmul(table,
//   transpose(x)))
//
// The product's first operand is not packed, so both steps can read the same rows. That is slower
// than a packed copy, above all for a single row of x.
#include <algorithm>

#include "converter/passes/passes.h"
#include "converter/passes/rewriting/rewrite.h"

namespace nnplay::converter {
namespace {

Value share(Node& node) {
  if (!at_full_precision<MatMul>(node) || !is_native(node) ||
      !node.input(kWeights).made_by<Transpose>())
    return {};
  const Value table = node.input(kWeights).node->input(0);
  const auto looks_up = [](const Use& use) { return use.node->as<Gather>() && use.input == 0; };
  if (table.rank() != 2 || table.element() != ElementType::F32 || !is_constant(table) ||
      std::none_of(table.uses().begin(), table.uses().end(), looks_up)) {
    return {};
  }
  const Value x = node.input(kX);
  const Value columns = swap_axes(merge_axes(x, 0, x.rank() - 1), 0, 1);
  return reshape(swap_axes(matmul(table, columns), 0, 1), node.output().shape());
}

}  // namespace

int64_t share_tied_tables(Graph& graph) { return rewrite(graph, share); }

}  // namespace nnplay::converter
