// Attention on heads: by the fused primitive where it can be, and otherwise spelled out.
#include "converter/import/ops/heads.h"

#include <cmath>
#include <limits>

namespace nnplay::converter {
namespace {

constexpr float kMasked = -std::numeric_limits<float>::infinity();

Shape score_shape(const Heads& heads) {
  return joined(part_of(heads.q.shape(), 0, 3), {heads.k.extent(2)});
}

/// Checks that the operands fit together, and gives them the same Dims and the masks four axes.
Heads checked(Heads heads) {
  Graph& graph = heads.q.graph();
  const ElementType type = heads.q.element();
  if (!is_float(type) || heads.k.element() != type ||
      (heads.mask && heads.mask.element() != type)) {
    invalid("queries, keys and an added mask must be floats of one type");
  }
  const Dim batch = heads.q.extent(0);
  const Dim groups = heads.k.extent(1);
  const Dim keys = heads.k.extent(2);
  require_equal(graph, batch, heads.k.extent(0), "batch sizes of the queries and keys");
  require_equal(graph, batch, heads.v.extent(0), "batch sizes of the queries and values");
  require_equal(graph, groups, heads.v.extent(1), "numbers of key and value heads");
  require_equal(graph, keys, heads.v.extent(2), "numbers of keys and values");
  require_equal(graph, heads.q.extent(3), heads.k.extent(3), "head sizes of the queries and keys");
  heads.k = slice(heads.k, 0, 0, batch);
  heads.v = slice(slice(slice(heads.v, 0, 0, batch), 1, 0, groups), 2, 0, keys);
  for (Value* mask : {&heads.mask, &heads.keep}) {
    if (*mask) *mask = broadcast_to(*mask, score_shape(heads));
  }
  return heads;
}

/// The product of each head of x with its group's matrix.
Value grouped_product(Value x, Value matrices) {
  const Value y = matmul(in_groups(x, matrices.extent(1)), unsqueeze(matrices, {2}));
  return reshape(y, joined(part_of(x.shape(), 0, 3), {matrices.extent(3)}));
}

Value spelled_out(const Heads& heads, Stage stage) {
  Value scores = grouped_product(heads.q, swap_axes(heads.k, 2, 3)) * heads.scale;
  if (stage == Stage::Scaled) return scores;
  if (heads.softcap > 0) scores = apply(MapOp::Tanh, scores / heads.softcap) * heads.softcap;
  if (stage == Stage::Capped) return scores;

  const Value masked = scalar_like(scores, kMasked);
  if (heads.keep) scores = select(heads.keep, scores, masked);
  if (heads.mask) scores = scores + heads.mask;
  if (heads.first_position) {
    Graph& graph = scores.graph();
    const Value positions = unsqueeze(iota(graph, scores.extent(2)) + *heads.first_position, {1});
    scores = select(less_equal(iota(graph, scores.extent(3)), positions), scores, masked);
  }
  if (stage == Stage::Masked) return scores;
  const ElementType precision = heads.precision.value_or(scores.element());
  Value logits = converted(scores, precision).value;
  if (heads.sinks) {
    const Shape column = joined(part_of(scores.shape(), 0, 3), {1});
    logits = concat(
        {logits, broadcast_to(reshape(heads.sinks, {heads.sinks.extent(0), 1, 1}), column)}, 3);
  }
  const Value nothing_seen = equal(reduce(ReduceOp::Max, logits, {3}), lowest_like(logits));
  const Value weights = select(nothing_seen, scalar_like(logits, 0.0), softmax(logits, 3));
  return cast(converted(slice(weights, 3, 0, scores.extent(3)), precision).value, scores.element());
}

Value fused(const Heads& heads) {
  const Dim groups = heads.k.extent(1);
  const auto grouped = [&](Value x) { return x ? in_groups(x, groups) : x; };
  const Value q = grouped(heads.q);
  const Value y =
      add_primitive(Attention{heads.scale, kMasked, heads.first_position, RowGuard::Masked},
                    {q, unsqueeze(heads.k, {2}), unsqueeze(heads.v, {2}), grouped(heads.mask),
                     grouped(heads.keep)},
                    {q.element(), joined(part_of(q.shape(), 0, 4), {heads.v.extent(3)})});
  return reshape(y, joined(part_of(heads.q.shape(), 0, 3), {heads.v.extent(3)}));
}

/// The size of each of `parts` equal parts of `whole`.
Dim part_size(Graph& graph, const Dim& whole, const Dim& parts, std::string_view message) {
  const Dim size = floor_div(whole, parts);
  require(graph, both(less(0, parts), equal(size * parts, whole)), message, {whole, parts});
  return size;
}

}  // namespace

Value with_rank(Value x, int rank, std::string_view name) {
  if (x.rank() != rank) {
    invalid("{} must have {} axes, but is {}", name, rank, to_string(x.shape()));
  }
  return x;
}

Value split_heads(Value x, const Dim& heads) {
  const Dim size = part_size(x.graph(), with_rank(x, 3, "an input of merged heads").extent(2),
                             heads, "a width of {} does not divide into {} heads");
  return swap_axes(split_axis(x, 2, {heads, size}), 1, 2);
}

Value merge_heads(Value x) { return merge_axes(swap_axes(x, 1, 2), 2, 4); }

Value in_groups(Value x, const Dim& groups) {
  const Dim size = part_size(x.graph(), x.extent(1), groups,
                             "{} query heads cannot share {} heads of keys evenly");
  return split_axis(x, 1, {groups, size});
}

Value after_past(Value past, Value x) { return past ? concat({past, x}, 2) : x; }

float read_scale(const Call& call, Value& q, bool zero_is_default) {
  if (call.has("scale") && (call.real("scale") != 0 || !zero_is_default)) return call.real("scale");
  const Dim size = q.extent(-1);
  if (size.is_constant() && q.element() == ElementType::F32) {
    return static_cast<float>(1 / std::sqrt(static_cast<double>(size.value())));
  }
  q = q / apply(MapOp::Sqrt, scalar_like(q, size));
  return 1;
}

Value scores_at(const Heads& heads, Stage stage) { return spelled_out(checked(heads), stage); }

Value attend(const Heads& given) {
  Heads heads = checked(given);
  heads.v = cast(heads.v, heads.q.element());
  if (heads.q.element() == ElementType::F32 && heads.softcap <= 0 && !heads.precision &&
      !heads.sinks)
    return fused(heads);
  return grouped_product(spelled_out(heads, Stage::Weights), heads.v);
}

Value attend_with(const Heads& heads, Value weights) {
  const Value v = cast(checked(heads).v, weights.element());
  return grouped_product(broadcast_to(weights, score_shape(heads)), v);
}

Value rotate(Value x, Value cosines, Value sines, bool interleaved) {
  const Dim& pairs = cosines.extent(-1);
  require(x.graph(), less_equal(2 * pairs, x.extent(3)),
          "{} elements cannot be rotated in a head of {}", {2 * pairs, x.extent(3)});
  // Positions go before heads, as they do in memory when the heads have just been split.
  x = swap_axes(x, 1, 2);
  const auto per_pair = [&](Value table) {
    return broadcast_to(unsqueeze(with_rank(table, 3, "the angles' table"), {2}),
                        joined(part_of(x.shape(), 0, 3), {pairs}));
  };
  const Value c = per_pair(cosines);
  const Value s = per_pair(sines);
  const Value first = slice(x, 3, 0, pairs, interleaved ? 2 : 1);
  const Value second = interleaved ? slice(x, 3, 1, pairs, 2) : slice(x, 3, pairs, pairs);
  // Pairs are interleaved by one copy, which is quicker than to write every other element.
  const int axis = interleaved ? 0 : 3;
  Value y = concat(
      {unsqueeze(c * first - s * second, {axis}), unsqueeze(s * first + c * second, {axis})}, axis);
  y = merge_axes(interleaved ? move_axis(y, 0, -1) : y, 3, 5);
  const Dim rest = x.extent(3) - 2 * pairs;
  if (rest != 0) y = concat({y, slice(x, 3, 2 * pairs, rest)}, 3);
  return swap_axes(y, 1, 2);
}

}  // namespace nnplay::converter
