// How states are lowered: each is a variable, read where it lies and written when the run ends.
//
// A state that is the start of its own next value (past, Concat, present) lies with that axis
// outermost. No stride then depends on its length, and the Concat only writes the new part.
#include <algorithm>

#include "converter/backend/lower/lowering.h"
#include "converter/ir/builder/builder.h"
#include "converter/ir/graph/state_primitives.h"

namespace nnplay::converter {
namespace {

/// The axis along which `next` is `old` with more behind it, if it is.
std::optional<int> appended_axis(Value old, Value next) {
  const auto* concat = next.made_by<Concat>();
  if (concat == nullptr || next.node->input(0) != old) return std::nullopt;
  const ReadState& op = *old.made_by<ReadState>();
  const int axis = concat->axis;
  const bool is_own = op.shared_axis == axis ||
                      (!op.stored[axis].is_constant() && op.stored[axis] == old.extent(axis));
  return is_own ? std::optional(axis) : std::nullopt;
}

/// The state's variable, holding a tensor of this shape.
View place_of(const State& state, const Shape& shape) {
  Order order = row_major(state.value.rank());
  if (state.appended_axis) {
    const auto outer = order.begin() + *state.appended_axis;
    std::rotate(order.begin(), outer, outer + 1);
  }
  return {state.value.buffer, state.value.type, 0, shape, dense_strides(shape, order)};
}

/// Checks that the state may take this shape, and makes room: for all that a bound allows.
void make_room(Lowering& lowering, const State& state, Shape shape) {
  if (is_static(state.value.shape)) return;
  for (int axis = 0; axis < state.value.rank(); ++axis) {
    const Dim& stored = state.value.shape[axis];
    if (stored.is_constant()) continue;
    const bool bounded = stored.max() < kUnbounded;
    const Dim fits = both(less_equal(stored.min(), shape[axis]),
                          bounded ? less_equal(shape[axis], stored.max()) : Dim(1));
    if (fits.min() == 0) {
      const std::string message = fmt::format(
          "state \"{}\" would have {{}} on axis {}, where it was converted for {}..{}; reset it, "
          "or convert with another --dim",
          escape_braces(state.name), axis, stored.min(),
          bounded ? std::to_string(stored.max()) : "");
      lowering.add_check({fits, message, {shape[axis]}});
    }
    if (bounded) shape[axis] = stored.max();
  }
  lowering.segment().reservations.push_back({lowering.program().buffers[state.value.buffer].block,
                                             element_count(shape) * size_of(state.value.type)});
}

Tensor broadcast_tensor(const Tensor& tensor, const Shape& shape, Evaluator evaluator) {
  Graph graph(evaluator);
  return *tensor_of(broadcast_to(constant(graph, tensor), shape));
}

/// A state with tied axes gets their sizes, and its first value, in the run that finds it empty.
void start_if_empty(Lowering& lowering, const State& state, const ReadState& op,
                    const View& place) {
  std::vector<int> tied;
  Dim empty = 0;
  for (int axis = 0; axis < place.rank(); ++axis) {
    if (op.stored[axis] == place.shape[axis] || op.shared_axis == axis) continue;
    tied.push_back(axis);
    empty = either(empty, equal(op.stored[axis], 0));
  }
  if (const std::optional<int> axis = op.shared_axis) {
    empty = equal(place.shape[*axis], 0);
    const std::string message = fmt::format(
        "state \"{}\" has {{}} entries, but the others have {{}}; restore or reset them all",
        escape_braces(op.name));
    lowering.add_check({equal(op.stored[*axis], place.shape[*axis]),
                        message,
                        {op.stored[*axis], place.shape[*axis]}});
  }
  if (tied.empty()) return;
  for (const int axis : tied) {
    const std::string message = fmt::format(
        "state \"{}\" has {{}} on axis {}, but these inputs need {{}}; reset the states first",
        escape_braces(op.name), axis);
    lowering.add_check({either(empty, equal(op.stored[axis], place.shape[axis])),
                        message,
                        {op.stored[axis], place.shape[axis]}});
  }
  if (op.shared_axis) return;
  make_room(lowering, state, place.shape);
  const int64_t zero = 0;
  const Tensor zeros(place.type, {}, reinterpret_cast<const std::byte*>(&zero));
  const View first = broadcast_to(lowering.add_constant(op.first.value_or(zeros)), place.shape);
  const Dim count = empty * place.shape[tied[0]];
  lowering.copy(sliced(first, tied[0], 0, count), sliced(place, tied[0], 0, count)).origins = {
      op.name};
}

}  // namespace

void lower_state_reads(Lowering& lowering, const Graph& graph) {
  Program& program = lowering.program();
  const std::vector<Node*> writes = state_nodes<WriteState>(graph);
  for (const Node* node : state_nodes<ReadState>(graph)) {
    const ReadState& op = *node->as<ReadState>();
    const Value old = node->output();
    State state{op.name, op.axis_names};
    state.appended_axis = appended_axis(old, writes[op.index]->input(0));
    state.value = lowering.add_buffer({.memory = Memory::Variable, .block = program.variables++},
                                      {old.element(), op.stored}, row_major(old.rank()));
    state.value = place_of(state, op.stored);
    if (op.first && is_static(op.stored)) {
      state.first =
          lowering.add_constant(broadcast_tensor(*op.first, op.stored, old.graph().evaluator()));
    }
    lowering.define(old, place_of(state, old.shape()));
    start_if_empty(lowering, state, op, lowering.view(old));
    program.states.push_back(std::move(state));
  }
  // Apart, so that the rest is not bound again when the states are no longer empty.
  if (!lowering.segment().steps.empty()) lowering.begin_segment();
}

bool lower_state_append(Lowering& lowering, const Node& node) {
  const auto* read = node.input(0).made_by<ReadState>();
  if (read == nullptr) return false;
  const State& state = lowering.program().states[read->index];
  const Value next = state_nodes<WriteState>(node.graph())[read->index]->input(0);
  if (!state.appended_axis || next != node.output()) return false;

  const View y = place_of(state, next.shape());
  make_room(lowering, state, y.shape);
  append_parts(lowering, node, y);
  return true;
}

void lower_state_writes(Lowering& lowering, const Graph& graph) {
  const std::vector<State>& states = lowering.program().states;
  const std::vector<Node*> writes = state_nodes<WriteState>(graph);
  // A value that is a view of a state, as when two swap, is saved before any is replaced.
  std::vector<View> values;
  for (size_t i = 0; i < states.size(); ++i) {
    View value = lowering.view(writes[i]->input(0));
    const bool aliases = std::ranges::any_of(states, [&](const State& state) {
      return state.value.buffer == value.buffer && !state.appended_axis;
    });
    if (aliases && value != place_of(states[i], value.shape)) {
      value = lowering.copied(value, row_major(value.rank()));
    }
    values.push_back(value);
  }
  for (size_t i = 0; i < states.size(); ++i) {
    const State& state = states[i];
    const View place = place_of(state, values[i].shape);
    if (values[i] != place) {
      make_room(lowering, state, place.shape);
      lowering.copy(values[i], place).origins = writes[i]->origins;
    }
    for (int axis = 0; axis < place.rank(); ++axis) {
      const Dim& stored = state.value.shape[axis];
      if (!stored.is_constant()) lowering.segment().moves.push_back({stored, place.shape[axis]});
    }
  }
}

/// Both are lowered apart from the graph's order, by the functions above.
template <>
void lower_node(Lowering& /*lowering*/, const Node& /*node*/, const ReadState& /*op*/) {}

template <>
void lower_node(Lowering& /*lowering*/, const Node& /*node*/, const WriteState& /*op*/) {}

}  // namespace nnplay::converter
