#include "converter/import/decoder/ragged.h"

#include <algorithm>
#include <utility>

namespace nnplay::converter {

RaggedRows::RaggedRows(Value tokens, Value lengths, Value were_real) : given_lengths(lengths) {
  const Dim count = tokens.extent(1);
  const Value padding = scalar_like(lengths, count) - unsqueeze(lengths, {1});
  const Value sources = iota(tokens.graph(), count) - padding;
  const Value is_real = less_equal(0, sources);
  const Axes further = axes_from(2, tokens.rank());
  const Value moved =
      take_along(tokens, broadcast_to(unsqueeze(max(sources, 0.0), further), tokens.shape()), 1);
  this->tokens = select(unsqueeze(is_real, further), moved, scalar_like(moved, 0.0));
  are_real = concat({were_real, cast(is_real, ElementType::I64)}, 1);
  positions = max(prefix(ReduceOp::Sum, are_real, 1) - Dim(1), 0.0);
}

void RaggedRows::check(bool may_have_gaps) const {
  Graph& graph = tokens.graph();
  const Dim count = tokens.extent(1);
  const auto first_use = std::ranges::min(
      given_lengths.uses(), [](const Use& x, const Use& y) { return x.node->precedes(*y.node); });
  const Graph::Cursor before =
      std::exchange(graph.cursor, {first_use.node, first_use.node->origins});
  const auto all = [](Value holds) {
    return reduce(ReduceOp::Min, cast(holds, ElementType::I64), {0});
  };
  const Value in_range = both(less_equal(0, given_lengths), less_equal(given_lengths, count));
  // As the least of itself and 1, a flag counts as true when a player is prepared.
  const std::vector<Dim> flags =
      read_dims(concat({all(in_range), all(equal(given_lengths, count))}, 0),
                {.min = 0, .only_shortens = true});
  require(graph, min(flags[0], 1),
          "each of the lengths must be from 0 to {}, the number of new tokens", {count});
  require(graph, may_have_gaps ? 1 : either(min(flags[1], 1), equal(are_real.extent(1), count)),
          "this model's mask would count the padding, so only the first run after a reset may have "
          "lengths below {}",
          {count});
  graph.cursor = before;
}

bool masks_by_order_alone(const std::vector<Node*>& nodes, const Dim& queries, const Dim& keys) {
  const auto pairs_them = [&](const Node* node) {
    if (node->output_count() != 1) return false;
    const Value y = node->output();
    if (y.rank() < 2 || y.extent(-2).typical() != queries.typical() ||
        y.extent(-1).typical() != keys.typical() || y.extent(-1).is_constant()) {
      return false;
    }
    const auto* function = node->as<Elementwise>();
    return function != nullptr ? function->op == MapOp::Less || function->op == MapOp::LessEqual
                               : node->as<Slice>() && under_views(y).made_by<Constant>();
  };
  // A mask that is cut from a table may be anything.
  const auto is_table = [&](const Node* node) { return node->as<Slice>() && pairs_them(node); };
  return std::ranges::count_if(nodes, pairs_them) == 1 && std::ranges::none_of(nodes, is_table);
}

}  // namespace nnplay::converter
