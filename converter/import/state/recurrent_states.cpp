#include "converter/import/state/recurrent_states.h"

#include <algorithm>
#include <set>

#include "converter/import/state/pairs.h"
#include "converter/import/state/time_flow.h"
#include "converter/ir/builder/builder.h"
#include "converter/ir/graph/sequence_primitives.h"

namespace nnplay::converter {
namespace {

Shape with_dynamic_axes_at_one(Shape shape) {
  std::ranges::replace_if(shape, [](const Dim& extent) { return !extent.is_constant(); }, 1);
  return shape;
}

Shape without_ones(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

/// If `x` is a constant that is repeated along its dynamic axes, that constant.
Value constant_part(Value x, int depth = 0) {
  constexpr int kMostViews = 32;
  if (is_constant(x)) return x;
  if (depth == kMostViews) return {};
  const Node& node = *x.node;
  const Value part = is_view(node) ? constant_part(node.input(0), depth + 1) : Value{};
  if (!part) return {};
  const Shape shape = with_dynamic_axes_at_one(x.shape());
  if (node.as<Broadcast>()) return broadcast_to(part, shape);
  if (const auto* op = node.as<Transpose>()) {
    return transpose(part, {op->permutation.begin(), op->permutation.end()});
  }
  if (const auto* op = node.as<Slice>()) {
    if (!is_static({op->start, op->step, node.input(0).extent(op->axis), x.extent(op->axis)})) {
      return {};
    }
    return slice(part, op->axis, op->start, shape[op->axis], op->step);
  }
  const bool keeps_axes = without_ones(x.shape()) == without_ones(node.input(0).shape());
  return node.as<Reshape>() && keeps_axes ? reshape(part, shape) : Value{};
}

std::optional<Tensor> first_state(Value x) {
  if (const std::optional<double> number = uniform_value(x)) {
    return Tensor::of_reals({*number}).reshaped({});
  }
  const Value part = constant_part(x);
  return part ? tensor_of(part) : std::nullopt;
}

/// Whether `x` depends on one of the graph's first `count` states.
bool comes_from_state(Value x, int count) {
  std::vector<const Node*> pending = {x.node};
  std::set<const Node*> seen;
  while (!pending.empty()) {
    const Node* node = pending.back();
    pending.pop_back();
    if (!seen.insert(node).second) continue;
    if (const auto* state = node->as<ReadState>(); state && state->index < count) return true;
    for (const Value input : node->inputs()) {
      if (input) pending.push_back(input.node);
    }
  }
  return false;
}

void check_layer(const Node& layer) {
  if (std::ranges::any_of(layer.as<Recurrent>()->directions, &Recurrent::Direction::backwards)) {
    refuse_node(layer, "it runs backwards through time");
  }
  if (layer.input(Recurrent::kLengths)) refuse_node(layer, "it takes the sequences' lengths");
  if (layer.output(1).extent(1).from_data()) refuse_node(layer, "its batch depends on the data");
}

[[noreturn]] void refuse_first_state(const Node& layer) {
  refuse_node(layer, layer.output(1).extent(1).is_constant()
                         ? "its first state is neither a constant nor kept by --state"
                         : "its first state is neither kept by --state nor a constant that suits "
                           "any batch (--dim fixes the batch)");
}

/// `output` is 1 for h and 2 for c. `paired` is how many states --state has made.
void keep_state(Graph& graph, Node& layer, int output, int paired) {
  const int input = Recurrent::kFirstH + output - 1;
  const Value given = layer.input(input);
  const Value next = layer.output(output);
  graph.cursor = {&layer, layer.origins};
  ReadState op{static_cast<int>(state_nodes<ReadState>(graph).size()),
               layer.origins[0] + (output == 1 ? ".h" : ".c"),
               {"", "batch", ""},
               next.shape()};
  if (given) {
    op.first = first_state(given);
    if (!op.first && comes_from_state(given, paired)) return;
    if (!op.first) refuse_first_state(layer);
    if (uniform_value(given) == 0.0) op.first.reset();
  }
  for (Dim& extent : op.stored) {
    if (!extent.is_constant()) extent = graph.add_symbol({.name = op.name + "'s size", .min = 0});
  }
  const Value old = add_state(graph, op, given ? given.type() : next.type());
  graph.update_edge({&layer, input}, old);
  graph.cursor.before = &graph.sink();
  write_state(old, next);
}

}  // namespace

void keep_recurrent_states(Graph& graph, const std::vector<Node*>& layers, int paired) {
  for (Node* layer : layers) {
    check_layer(*layer);
    for (int output = 1; output < layer->output_count(); ++output) {
      keep_state(graph, *layer, output, paired);
    }
  }
  graph.cursor = {&graph.sink(), {}};
}

}  // namespace nnplay::converter
