// Applies a function to a small table once, and not to each row that is looked up in it.
//
//   f(table[i], c)   =>   f(table, c)[i]
//
// The table is a constant matrix that nothing else uses, and is no larger than the result, which
// has no other consumer. Any other operand is a constant that varies only along the rows.
// An integer division stays, since a zero in a row that is never looked up must fail nothing.
#include <algorithm>

#include "converter/passes/rewriting/rewrite.h"

namespace nnplay::converter {
namespace {

bool is_lookup_in_small_table(Value value) {
  const auto* lookup = value.made_by<Gather>();
  if (lookup == nullptr || !has_one_use(value) || value.rank() == 0) return false;
  const Value table = value.node->input(0);
  return table.rank() == 2 && is_own_constant(table) && lookup->indexing.walked.back() == 1 &&
         value.extent(-1) == table.extent(1) &&
         element_count(table.shape()).value() <= element_count(value.shape()).typical();
}

Value folded_into_table(Node& node) {
  if (!node.as<Elementwise>()) return {};
  const MapOp op = node.as<Elementwise>()->op;
  if (op >= MapOp::Div && op <= MapOp::Mod && !is_float(node.output().element())) return {};
  std::vector<Value> operands = node.inputs();
  const auto found = std::find_if(operands.begin(), operands.end(), is_lookup_in_small_table);
  // A cast is how a table is kept in a smaller type.
  if (found == operands.end() || found->type() != node.output().type()) return {};
  const Value rows = *found;
  for (Value& operand : operands) {
    operand = operand == rows ? rows.node->input(0)
                              : vector_along(operand, rows.shape(), rows.rank() - 1);
    if (!operand) return {};
  }
  const Value table = elementwise(*node.as<Elementwise>(), operands);
  return add_primitive(rows.node->op(), {table, rows.node->input(1)}, rows.type());
}

}  // namespace

int64_t fold_into_table(Graph& graph) { return rewrite(graph, folded_into_table); }

}  // namespace nnplay::converter
