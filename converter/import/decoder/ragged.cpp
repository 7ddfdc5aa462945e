#include "converter/import/decoder/ragged.h"

#include <algorithm>
#include <set>
#include <utility>

namespace nnplay::converter {
namespace {

/// For each condition on the rows, whether all meet it.
std::vector<Dim> hold_for_all(std::vector<Value> conditions) {
  for (Value& holds : conditions) holds = reduce(ReduceOp::Min, cast(holds, ElementType::I64), {0});
  std::vector<Dim> flags = read_dims(concat(conditions, 0), {.min = 0, .only_shortens = true});
  // As the least of itself and 1, a flag counts as true when a player is prepared.
  for (Dim& flag : flags) flag = min(flag, 1);
  return flags;
}

/// Whether `x` is used for nothing but a factor, after views and scaling.
bool is_only_a_factor(Value x) {
  return std::ranges::all_of(x.uses(), [&](const Use& use) {
    const Node& node = *use.node;
    if (node.output_count() != 1) return false;
    const auto is_other = [&](Value y) { return y && y != x && !is_constant(y); };
    const auto* function = node.as<Elementwise>();
    return std::ranges::any_of(node.inputs(), is_other)
               ? function != nullptr && function->op == MapOp::Mul
               : is_only_a_factor(node.output());
  });
}

}  // namespace

RaggedRows::RaggedRows(Value tokens, Value lengths, Value were_real) : given_lengths(lengths) {
  const Dim& count = tokens.extent(1);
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
  const Value in_range = both(less_equal(0, given_lengths), less_equal(given_lengths, count));
  const std::vector<Dim> flags = hold_for_all({in_range, equal(given_lengths, count)});
  require(graph, flags[0], "each of the lengths must be from 0 to {}, the number of new tokens",
          {count});
  require(graph, may_have_gaps ? 1 : either(flags[1], equal(are_real.extent(1), count)),
          "this model's mask or positions would count the padding, so only the first run after a "
          "reset may have "
          "lengths below {}",
          {count});
  graph.cursor = before;
}

void require_full_rows(Value lengths, const Dim& count) {
  require(lengths.graph(), hold_for_all({equal(lengths, count)})[0],
          "this model has a mask only for its encoder's output, so each of the lengths must be {}, "
          "the number of new tokens",
          {count});
}

bool counts_by_mask(const std::vector<Node*>& nodes, Value mask) {
  std::set<const Node*> masks = {mask.node};
  for (const Node* node : nodes) {
    if (std::ranges::none_of(node->inputs(), [&](Value x) { return masks.contains(x.node); }))
      continue;
    if (node->as<Prefix>()) return true;
    if (node->as<Elementwise>() || node->as<Reshape>() || node->as<Slice>()) masks.insert(node);
  }
  return false;
}

bool has_rotary_positions(const std::vector<Node*>& nodes) {
  return std::ranges::any_of(nodes, [](const Node* node) {
    const auto* function = node->as<Elementwise>();
    return function != nullptr && function->op == MapOp::Cos && is_only_a_factor(node->output());
  });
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
