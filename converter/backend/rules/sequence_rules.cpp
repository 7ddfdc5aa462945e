// How recurrent layers and attention are lowered.
#include "converter/backend/lower/lowering.h"
#include "converter/ir/graph/sequence_primitives.h"

namespace nnplay::converter {
namespace {

/// The view of an optional input, with its last axis contiguous.
View rows_of(Lowering& lowering, Value value) {
  return value ? lowering.with_contiguous(lowering.view(value), value.rank() - 1) : View{};
}

schema::Direction step_direction(const Recurrent::Direction& direction) {
  const auto function = [&](int index) {
    const auto& [op, alpha, beta] = direction.functions[index];
    return schema::GateFunction(op, alpha, beta);
  };
  return {direction.backwards, function(0), function(1), function(2)};
}

}  // namespace

template <>
void lower_node(Lowering& lowering, const Node& node, const Recurrent& op) {
  const Value y = node.output(0);
  View weights = lowering.view(node.input(Recurrent::kWeights));
  View reset_weights;
  if (op.cell == Cell::GruResetFirst) {
    const Dim& n = y.extent(-1);
    reset_weights = sliced(weights, 2, 2 * n, n);
    weights = sliced(weights, 2, 0, 2 * n);
  }
  View bias = lowering.view(node.input(Recurrent::kBias));
  if (bias) bias = lowering.with_shape(bias, {bias.shape[0], 1, bias.shape[1]});
  const Lowering::PackedWeights packed = lowering.packed_weights(weights, 1);
  const Lowering::PackedWeights reset_packed = lowering.packed_weights(reset_weights, 1);
  namespace recurrent = operands::recurrent;
  const auto rows = [&](Recurrent::Input input) { return rows_of(lowering, node.input(input)); };
  const std::vector<View> reads =
      reads_by_name({{operands::kX, rows(Recurrent::kX)},
                     {recurrent::kWeights, packed.view},
                     {recurrent::kResetWeights, reset_packed.view},
                     {recurrent::kBias, lowering.packed(bias, 1)},
                     {recurrent::kPeepholes, rows(Recurrent::kPeepholes)},
                     {recurrent::kLengths, rows(Recurrent::kLengths)},
                     {recurrent::kFirstH, rows(Recurrent::kFirstH)},
                     {recurrent::kFirstC, rows(Recurrent::kFirstC)}});

  std::vector<View> writes(recurrent::kEachH + 1);
  writes[recurrent::kH] = lowering.allocate(node.output(1), row_major(3));
  if (node.output_count() > 2)
    writes[recurrent::kC] = lowering.allocate(node.output(2), row_major(3));
  // The next layer nearly always takes a time step's directions side by side, as its features.
  if (!y.uses().empty()) writes[recurrent::kEachH] = lowering.allocate(y, {1, 2, 0, 3});

  schema::RecurrentT step;
  step.cell = op.cell;
  step.clip = op.clip;
  step.packing = packed.packing();
  step.reset_packing = reset_packed.packing();
  for (const auto& direction : op.directions) step.directions.push_back(step_direction(direction));
  lowering.emit(std::move(step), reads, writes);
}

template <>
void lower_node(Lowering& lowering, const Node& node, const Attention& op) {
  const Value y = node.output();
  const int last = y.rank() - 1;
  const Shape batch = part_of(y.shape(), 0, last - 1);
  const auto with_batch = [&](const View& view) {
    return broadcast_to(view, joined(batch, part_of(view.shape, view.rank() - 2, view.rank())));
  };
  const View q = with_batch(rows_of(lowering, node.input(Attention::kQueries)));
  const bool halves = node.input(Attention::kKeys).element() == ElementType::F16;
  const auto cached = [&](Value x) {
    return with_batch(halves ? rows_of(lowering, x) : lowering.view(x));
  };
  const View k = cached(node.input(Attention::kKeys));
  const View v = cached(node.input(Attention::kValues));

  const auto per_score = [&](Value value) -> View {
    if (!value) return {};
    const Shape scores = joined(batch, {y.extent(-2), k.shape[last - 1]});
    View rows = without_broadcast(broadcast_to(lowering.view(value), scores));
    rows.shape[last] = scores[last];
    return broadcast_to(lowering.with_contiguous(rows, last), scores);
  };
  using namespace operands::attention;
  const std::vector<View> reads = reads_by_name({{kQueries, q},
                                                 {kKeys, k},
                                                 {kValues, v},
                                                 {kMask, per_score(node.input(Attention::kMask))},
                                                 {kKeep, per_score(node.input(Attention::kKeep))}});

  // Heads lie in the result as they do in the queries, so merging them again is free.
  const View result = lowering.allocate(y, with_innermost(order_of(q), last));
  Step& step = lowering.emit(schema::AttentionT{.scale = op.scale,
                                                .fill = op.fill,
                                                .causal = op.first_position.has_value(),
                                                .guard = op.guard,
                                                .rounds = lowering.target().rounds_attention,
                                                .halves = halves},
                             reads, {result});
  if (op.first_position) step.arguments = {*op.first_position};
}

}  // namespace nnplay::converter
