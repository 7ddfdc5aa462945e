#include "converter/import/expansion/subgraphs.h"

#include <algorithm>
#include <array>

#include "converter/import/expansion/packed_sequence.h"
#include "converter/ir/graph/control_primitives.h"
#include "converter/ir/graph/quantized_primitives.h"

namespace nnplay::converter {
namespace {

/// Unrolled, a loop's shapes are static and its layers fuse across iterations.
constexpr int64_t kLongestUnrolled = 4;
/// Unrolled, a loop's sequences are lists of tensors, which cost nothing and may differ in rank.
constexpr int64_t kLongestOverSequences = 4096;

std::vector<Operand> with_next_tensors(std::vector<Operand> operands,
                                       std::vector<Value>::const_iterator& next) {
  for (Operand& operand : operands) {
    if (operand.value) operand.value = *next++;
    if (!operand.sequence) continue;
    operand.sequence =
        std::make_shared<const std::vector<Operand>>(with_next_tensors(*operand.sequence, next));
  }
  return operands;
}

Value repeat_in(Graph& subgraph, Value value) {
  std::vector<Value> inputs = value.node->inputs();
  for (Value& input : inputs) input = input ? repeat_in(subgraph, input) : input;
  return subgraph.copy_node(*value.node, inputs).output();
}

bool has_sequence(const std::vector<Operand>& operands) {
  return std::any_of(operands.begin(), operands.end(), [](const Operand& x) { return !x.value; });
}

bool is_packed(const Operand& x) { return x.layout != nullptr; }

bool has_list(const std::vector<Operand>& operands) {
  return std::ranges::any_of(operands, [](const Operand& x) { return !x.value && !is_packed(x); });
}

/// Whether a subgraph can make the value again, from nothing.
bool is_repeatable(Value value) {
  const Value weights = value.made_by<Transpose>() ? value.node->input(0) : value;
  return is_constant(value) || value.made_by<Dims>() || weights.made_by<CodedWeights>();
}

void check_iteration(const Iteration& iteration, size_t carried) {
  if (iteration.carried.size() != carried || has_sequence(iteration.stacked)) {
    invalid("the body must return the {} carried values, and then tensors", carried);
  }
}

std::optional<Results> unrolled(Graph& graph, const Dim& limit, const Dim& enters,
                                std::vector<Operand> carried, const std::vector<Operand>& captures,
                                const LoopBody& body) {
  const bool must = has_list(carried) || has_list(captures);
  if (!limit.is_constant() || (!must && limit.value() > kLongestUnrolled)) return std::nullopt;
  const Node* start = graph.sink().previous();
  std::vector<std::vector<Value>> slices;
  Iteration last{.goes_on = enters};
  int64_t count = 0;
  for (; count < std::min(limit.value(), kLongestOverSequences) && last.goes_on == 1; ++count) {
    // Only a real loop appends to a packed sequence in place.
    if (limit.value() > kLongestUnrolled && std::ranges::any_of(carried, is_packed)) break;
    last = body(graph, count, carried, captures);
    check_iteration(last, carried.size());
    carried = last.carried;
    slices.resize(last.stacked.size());
    for (size_t i = 0; i < slices.size(); ++i) {
      slices[i].push_back(unsqueeze(last.stacked[i].value, {0}));
    }
  }
  // With no iteration, the shapes of the stacked outputs are not known.
  if (count == 0 || (count < limit.value() && last.goes_on != 0)) {
    discard_after(graph, start);
    return std::nullopt;
  }
  for (size_t i = 0; i < slices.size(); ++i) {
    carried.emplace_back(concat(slices[i], 0), last.stacked[i].declared);
  }
  return carried;
}

bool depends_on_symbols_from(const Dim& dim, const Dim& first) {
  const std::vector<const Symbol*> symbols = dim.symbols();
  return !symbols.empty() && symbols.back()->id >= first.symbols()[0]->id;
}

/// Gives a symbol to each extent that an iteration changed and that has none. False if none did.
bool generalise(Graph& graph, std::vector<TensorType>& types, const std::vector<Value>& initial,
                const std::vector<Value>& next) {
  bool changed = false;
  for (size_t i = 0; i < types.size(); ++i) {
    for (int axis = 0; axis < next[i].rank(); ++axis) {
      Dim& extent = types[i].shape[axis];
      if (extent == next[i].extent(axis) || extent != initial[i].extent(axis)) continue;
      extent = changing_extent(graph, next[i].extent(axis));
      changed = true;
    }
  }
  return changed;
}

TensorType stacked_type(Graph& body, Value slice, const Dim& iteration, const Dim& count) {
  TensorType type{slice.element(), joined({count}, slice.shape())};
  for (int axis = 0; axis < slice.rank(); ++axis) {
    const Dim& extent = slice.extent(axis);
    if (!depends_on_symbols_from(extent, iteration)) continue;
    const Dim& before = type.shape[1 + axis] = changing_extent(body, extent);
    require(body, either(equal(iteration, 0), equal(before, extent)),
            "a stacked output's extent changes from {} to {} between iterations", {before, extent});
  }
  return type;
}

}  // namespace

std::vector<Value> tensors_in(const std::vector<Operand>& operands) {
  std::vector<Value> values;
  for (const Operand& operand : operands) {
    if (operand.value) values.push_back(operand.value);
    if (!operand.sequence) continue;
    for (const Value value : tensors_in(*operand.sequence)) values.push_back(value);
  }
  return values;
}

std::vector<Operand> with_tensors(const std::vector<Operand>& pattern,
                                  const std::vector<Value>& values) {
  auto next = values.begin();
  return with_next_tensors(pattern, next);
}

bool are_alike(const std::vector<Operand>& x, const std::vector<Operand>& y) {
  return std::equal(x.begin(), x.end(), y.begin(), y.end(), [](const Operand& a, const Operand& b) {
    if (a.layout || b.layout) return a.layout && b.layout && *a.layout == *b.layout;
    if (a.sequence && b.sequence) return are_alike(*a.sequence, *b.sequence);
    if (!a.value || !b.value) return !a.value && !b.value && !a.sequence && !b.sequence;
    return a.value.element() == b.value.element() && a.value.rank() == b.value.rank();
  });
}

bool make_alike(Graph& x_graph, std::vector<Operand>& x, Graph& y_graph, std::vector<Operand>& y) {
  for (size_t i = 0; i < std::min(x.size(), y.size()); ++i) {
    const auto layout = are_alike({x[i]}, {y[i]}) ? std::nullopt : common_layout({x[i], y[i]});
    if (!layout) continue;
    x[i] = packed(x_graph, x[i], *layout);
    y[i] = packed(y_graph, y[i], *layout);
  }
  return are_alike(x, y);
}

std::vector<Operand> pass_into(Graph& subgraph, const std::vector<Operand>& operands,
                               std::vector<Value>& passed) {
  std::vector<Value> inside;
  for (const Value value : tensors_in(operands)) {
    const bool known = is_repeatable(value);
    if (!known) passed.push_back(value);
    inside.push_back(known ? repeat_in(subgraph, value) : subgraph.add_input(value.type()));
    inside.back().node->output_name(inside.back().index) = value.node->output_name(value.index);
  }
  return with_tensors(operands, inside);
}

Dim read_condition(Value condition) {
  return read_dims(reshape(cast(condition, ElementType::Bool), {}), {.min = 0, .max = 1})[0];
}

Dim changing_extent(Graph& graph, const Dim& like) {
  return graph.add_symbol({.name = "a changing extent", .min = 0, .typical = like.typical()});
}

void discard_after(Graph& graph, const Node* last) {
  while (graph.sink().previous() != last) {
    Node& node = *graph.sink().previous();
    graph.remove_control_edge(node, graph.sink());
    graph.remove_node(node);
  }
}

Results add_if(Graph& graph, const Dim& condition, const std::vector<Value>& inputs,
               const std::vector<std::shared_ptr<Graph>>& subgraphs,
               const std::vector<Results>& results) {
  const std::array values = {tensors_in(results[0]), tensors_in(results[1])};
  const int likely = condition.typical() != 0 ? 0 : 1;
  std::vector<TensorType> types;
  for (size_t i = 0; i < values[0].size(); ++i) {
    subgraphs[0]->add_output(values[0][i]);
    subgraphs[1]->add_output(values[1][i]);
    TensorType& type = types.emplace_back(values[likely][i].type());
    for (size_t axis = 0; axis < type.shape.size(); ++axis) {
      Dim& extent = type.shape[axis];
      if (extent != values[1 - likely][i].shape()[axis]) extent = changing_extent(graph, extent);
    }
  }
  Node& node = graph.add_node(If{condition}, inputs, types);
  node.subgraphs = subgraphs;
  graph.add_control_edge(node, graph.sink());
  return with_tensors(results[0], node.outputs());
}

ChangingRank::ChangingRank(const std::vector<Operand>& slices)
    : ConvertError(
          "a carried value keeps changing its rank, or is a sequence of several ranks that changes "
          "its length; that needs a constant number of iterations, so fix it with --const or "
          "--shape") {
  for (const Operand& slice : slices) {
    Shape shape = {0};
    for (const Dim& extent : slice.value.shape()) shape.push_back(extent.from_data() ? 0 : extent);
    stacks_.push_back({slice.declared, shape});
  }
}

Results ChangingRank::empty_stacks(Graph& graph) const {
  Results results;
  for (const auto& [declared, shape] : stacks_) {
    const Value zero = cast(dims(graph, {0}), computed_type(declared));
    results.emplace_back(broadcast_to(zero, shape), declared);
  }
  return results;
}

Results loop(Graph& graph, const Dim& limit, const Dim& enters, const std::vector<Operand>& carried,
             const std::vector<Operand>& captures, const LoopBody& body) {
  if (auto results = unrolled(graph, limit, enters, carried, captures, body)) return *results;

  const std::vector<Value> initial = tensors_in(carried);
  const Dim iteration = graph.add_symbol({.name = "the iteration", .min = 0});
  std::vector<TensorType> types;
  types.reserve(initial.size());
  for (const Value value : initial) types.push_back(value.type());

  // The body is built for the initial shapes, and again while that shows more of them to change.
  std::shared_ptr<Graph> subgraph;
  std::vector<Value> inputs;
  Iteration next;
  do {
    subgraph = graph.new_subgraph();
    inputs = initial;
    std::vector<Value> inside;
    inside.reserve(types.size());
    for (const TensorType& type : types) inside.push_back(subgraph->add_input(type));
    const std::vector<Operand> outer = pass_into(*subgraph, captures, inputs);
    next = body(*subgraph, iteration, with_tensors(carried, inside), outer);
    check_iteration(next, carried.size());
    std::vector<Operand> wider = carried;
    if (!make_alike(graph, wider, *subgraph, next.carried)) throw ChangingRank(next.stacked);
    if (!are_alike(wider, carried)) return loop(graph, limit, enters, wider, captures, body);
  } while (generalise(graph, types, initial, tensors_in(next.carried)));

  if (limit == kUnbounded && enters == 1 && next.goes_on == 1) {
    invalid("it never ends: it has no trip count, and its condition is always true");
  }
  const Dim count =
      enters == 1 && next.goes_on == 1 && limit != kUnbounded ? max(limit, 0) : iteration;
  for (const Value slice : tensors_in(next.stacked)) {
    types.push_back(stacked_type(*subgraph, slice, iteration, count));
  }
  Results results = next.carried;
  results.insert(results.end(), next.stacked.begin(), next.stacked.end());
  for (const Value value : tensors_in(results)) subgraph->add_output(value);

  const auto below_limit = [&](const Dim& at) { return limit == kUnbounded ? 1 : less(at, limit); };
  Node& node = graph.add_node(Loop{.carried = static_cast<int>(initial.size()),
                                   .iteration = iteration,
                                   .enters = both(enters, below_limit(0)),
                                   .repeats = both(next.goes_on, below_limit(iteration + 1))},
                              inputs, types);
  node.subgraphs = {subgraph};
  graph.add_control_edge(node, graph.sink());
  return with_tensors(results, node.outputs());
}

}  // namespace nnplay::converter
