#include "converter/import/state/pairs.h"

#include <algorithm>
#include <optional>
#include <set>

#include "converter/import/state/length_use.h"
#include "converter/ir/builder/builder.h"
#include "converter/ir/graph/polynomial.h"

namespace nnplay::converter {
namespace {

/// What a graph shows of how one state's symbol relates to the inputs.
class TieFinder {
 public:
  TieFinder(const Graph& graph, const Interface& interface) : graph_(graph), interface_(interface) {
    for (const Value input : graph.source().outputs()) {
      for (const Dim& extent : input.shape()) {
        for (const Symbol* symbol : extent.symbols()) inputs_.insert(symbol->id);
      }
    }
    collect_equalities(graph);
  }

  /// `next` is what a run makes of the axis. The symbol itself means that the axis is its own.
  std::optional<Dim> size_of_axis(const Dim& symbol, const Dim& next,
                                  const std::string& name) const {
    if (next != symbol && !mentions(next - symbol, {symbol})) return symbol;
    for (const auto& [x, y] : equalities_) {
      if (x == symbol && follows_inputs(y)) return y;
      if (y == symbol && follows_inputs(x)) return x;
    }
    if (follows_inputs(next)) return next;
    if (atom_of(next, Atom::Kind::Broadcast) != nullptr) {
      for (const Symbol* other : next.symbols()) {
        if (inputs_.contains(other->id)) return Dim(*other);
      }
    } else if (next != symbol && mentions(next, {symbol})) {
      return symbol;  // as in a window that fills and then slides
    }
    return input_axis_named(name);
  }

 private:
  void collect_equalities(const Graph& graph) {
    for (const Node* node : graph.nested_nodes()) {
      const auto* check = node->as<Check>();
      if (check == nullptr || check->arguments.size() < 2) continue;
      const Dim& x = check->arguments[0];
      const Dim& y = check->arguments[1];
      if (check->condition == equal(x, y)) equalities_.emplace_back(x, y);
    }
  }

  bool follows_inputs(const Dim& dim) const {
    return std::ranges::all_of(dim.symbols(),
                               [&](const Symbol* symbol) { return inputs_.contains(symbol->id); });
  }

  std::optional<Dim> input_axis_named(const std::string& name) const {
    for (const Value input : graph_.source().outputs()) {
      const std::vector<std::string>& names = interface_.inputs[input.index].axis_names;
      const auto found = std::ranges::find(names, name);
      if (!name.empty() && found != names.end()) return input.extent(found - names.begin());
    }
    return std::nullopt;
  }

  const Graph& graph_;
  const Interface& interface_;
  std::set<int> inputs_;
  std::vector<std::pair<Dim, Dim>> equalities_;
};

}  // namespace

bool is_state(const ConvertOptions& options, const std::string& input) {
  return std::ranges::count(options.states, input, &StatePair::input) > 0;
}

Value add_state(Graph& graph, ReadState op, const TensorType& type) {
  Node& node = graph.add_node(std::move(op), {}, {type});
  graph.add_control_edge(node, graph.sink());
  return node.output();
}

void write_state(Value old, Value next) {
  Graph& graph = old.graph();
  const ReadState& op = *old.made_by<ReadState>();
  bool fits = next.element() == old.element() && next.rank() == old.rank();
  for (int axis = 0; fits && axis < old.rank(); ++axis) {
    const Dim& extent = old.extent(axis);
    if (op.shared_axis == axis || (!extent.is_constant() && extent == op.stored[axis])) continue;
    fits = equal(extent, next.extent(axis)) != 0;
    if (!fits) break;
    require_equal(graph, extent, next.extent(axis),
                  fmt::format("old and new extents of axis {} of state \"{}\"", axis,
                              escape_braces(op.name)));
  }
  if (!fits) {
    refuse(
        "it is {}, so it cannot be kept as \"{}\", which is {}; to let an axis grow, give it a "
        "range with --shape",
        to_string(next.type()), op.name, to_string(old.type()));
  }
  graph.add_control_edge(graph.add_node(WriteState{op.index}, {next}, {}), graph.sink());
}

Value add_state_input(Graph& graph, const Port& port, TensorType type,
                      const ConvertOptions& options, const Ties& ties) {
  const auto pair = std::ranges::find(options.states, port.name, &StatePair::input);
  ReadState op{static_cast<int>(pair - options.states.begin()), port.name, port.axis_names,
               type.shape};
  for (size_t axis = 0; axis < type.shape.size(); ++axis) {
    if (type.shape[axis].is_constant()) continue;
    const Symbol symbol = *type.shape[axis].symbols()[0];
    const auto tie = ties.find(symbol.id);
    if (tie == ties.end()) continue;
    type.shape[axis] = tie->second;
    op.stored[axis] = tie->second.is_constant()
                          ? tie->second
                          : Dim(Symbol{.id = symbol.id, .name = symbol.name, .min = 0});
  }
  const Value value = add_state(graph, std::move(op), type);
  value.node->output_name(0) = port.name;
  return value;
}

bool add_state_output(Value value, const std::string& output, const ConvertOptions& options) {
  bool kept = false;
  for (size_t i = 0; i < options.states.size(); ++i) {
    if (options.states[i].output != output) continue;
    write_state(state_nodes<ReadState>(value.graph())[i]->output(), value);
    kept = true;
  }
  return kept;
}

Ties find_ties(const Graph& graph, const Interface& interface, const ConvertOptions& options) {
  Ties ties;
  if (options.states.empty()) return ties;
  const TieFinder finder(graph, interface);
  const std::vector<Node*> writes = state_nodes<WriteState>(graph);
  for (const Node* node : state_nodes<ReadState>(graph)) {
    const ReadState& op = *node->as<ReadState>();
    for (size_t axis = 0; axis < op.stored.size(); ++axis) {
      const Dim& symbol = op.stored[axis];
      if (symbol.is_constant()) continue;
      const Dim& next = writes[op.index]->input(0).shape()[axis];
      const std::optional<Dim> size = finder.size_of_axis(symbol, next, op.axis_names[axis]);
      if (size && *size != symbol) ties[symbol.symbols()[0]->id] = *size;
      if (size || options.shapes.contains(op.name) || options.dims.contains(op.axis_names[axis]))
        continue;
      refuse(
          "state \"{}\": axis {} is not seen to grow or to follow an input, so its first size is "
          "unknown; give it with --shape or --dim, where a range starts at its lower end",
          op.name, axis);
    }
  }
  return ties;
}

}  // namespace nnplay::converter
