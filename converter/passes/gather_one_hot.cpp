// Looks up the row that a product with a one-hot vector would pick.
//
//   matmul(cast(i == [0, 1, .. k - 1]), w)   =>   concat(w, zeros)[0 <= i < k ? i : k]
//
// i is an integer for each row, and the weights are a finite constant matrix of the product's own.
#include "converter/passes/rewriting/rewrite.h"

namespace nnplay::converter {
namespace {

bool counts_columns(Value range, const Dim& columns) {
  if (range.rank() == 0 || range.extent(-1) != columns || element_count(range.shape()) != columns ||
      !is_integer(range.element()) || !is_constant(range)) {
    return false;
  }
  int64_t expected = 0;
  for (const int64_t number : tensor_of(range)->integers()) {
    if (number != expected++) return false;
  }
  return true;
}

Value look_up(Node& node) {
  if (!at_full_precision<MatMul>(node) || !is_native(node) || node.inputs().size() > 2) return {};
  const Value one_hot = node.input(kX);
  const Value weights = node.input(kWeights);
  const Node* cast_node = made_by(one_hot, MapOp::Cast);
  const Node* comparison = cast_node ? made_by(cast_node->input(0), MapOp::Equal) : nullptr;
  if (comparison == nullptr || weights.rank() != 2 || !is_own_constant(weights)) return {};
  const Dim& rows = weights.extent(0);
  const Shape positions = part_of(one_hot.shape(), 0, one_hot.rank() - 1);
  for (const int side : {0, 1}) {
    const Value given = comparison->input(side);
    if (given.shape() != joined(positions, {1}) ||
        !counts_columns(comparison->input(1 - side), rows) || !is_finite(weights)) {
      continue;
    }
    const Value index = cast(given, ElementType::I64);
    const Value inside = both(less_equal(0.0, index), less(index, rows));
    const Value row = select(inside, index, scalar_like(index, rows));
    return take(pad(weights, 0, 0, 1, scalar_like(weights, 0.0)), reshape(row, positions), 0);
  }
  return {};
}

}  // namespace

int64_t gather_one_hot(Graph& graph) { return rewrite(graph, look_up); }

}  // namespace nnplay::converter
