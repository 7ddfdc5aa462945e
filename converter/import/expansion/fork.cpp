#include "converter/import/expansion/fork.h"

#include <algorithm>

#include "converter/import/expansion/special_case.h"
#include "converter/import/expansion/subgraphs.h"

namespace nnplay::converter {
namespace {

Scope side_of(Scope& outer, Graph& subgraph) {
  return {outer.source, subgraph, outer.nodes, outer.next, {}, &outer};
}

/// Copies a subgraph's checks into `graph`, to be made only where `condition` is `side`.
void splice_checks(Graph& graph, const Graph& subgraph, const Dim& condition, bool side) {
  for (const Node* node : subgraph.nodes()) {
    if (!node->as<Check>()) continue;
    Check check = *node->as<Check>();
    check.condition =
        side ? select(condition, check.condition, 1) : select(condition, 1, check.condition);
    graph.add_control_edge(graph.add_node(std::move(check), {}, {}), graph.sink());
  }
}

/// Copies its other nodes, and returns what stands in `graph` for their values.
ValueMap<Value> splice(Graph& graph, const Graph& subgraph, const std::vector<Value>& inputs) {
  ValueMap<Value> copies = {{Value{}, Value{}}};
  for (const Value input : subgraph.source().outputs()) copies[input] = inputs[input.index];
  for (Node* node : subgraph.nodes()) {
    if (node->as<Check>()) continue;
    std::vector<Value> operands = node->inputs();
    for (Value& operand : operands) operand = copies.at(operand);
    Node& copy = graph.copy_node(*node, operands);
    copy.declared = node->declared;
    for (const Value output : node->outputs()) {
      copies[output] = copy.output(output.index);
      copy.output_name(output.index) = node->output_name(output.index);
    }
  }
  return copies;
}

}  // namespace

Fork::Fork(Scope& scope, Dim condition, bool ends_model)
    : scope_(scope),
      condition_(std::move(condition)),
      ends_model_(ends_model),
      subgraphs_{scope.graph.new_subgraph(), scope.graph.new_subgraph()},
      sides_{side_of(scope, *subgraphs_[0]), side_of(scope, *subgraphs_[1])} {}

void Fork::catch_up() {
  for (size_t at = scope_.next + done_.size(); at < sides_[0].next; ++at) {
    done_.insert(scope_.nodes[at]);
    for (const Value output : scope_.nodes[at]->outputs()) live_.push_back(output);
  }
  std::erase_if(live_, [&](Value value) {
    return std::ranges::all_of(value.uses(), [&](Use use) { return done_.contains(use.node); });
  });
}

bool Fork::is_only_returned(Value value) const {
  return ends_model_ && std::ranges::all_of(value.uses(), [&](Use use) {
           return use.node->as<Sink>() != nullptr || done_.contains(use.node);
         });
}

bool Fork::are_joinable(Value value) {
  const Operand then = side(true).operand(value);
  const Operand otherwise = side(false).operand(value);
  if (is_only_returned(value) && then.value && otherwise.value) {
    return then.declared == otherwise.declared;
  }
  if (!are_alike({then}, {otherwise})) return false;
  // Later nodes may need what is known on each side, be it an extent or the elements of a shape.
  const auto loses_nothing = [&](Value x, Value y) {
    if ((known_dims(x) || known_dims(y)) && !same_dims_if(condition_, x, y)) return false;
    return std::ranges::equal(x.shape(), y.shape(), [&](const Dim& a, const Dim& b) {
      return equal_if(condition_, a, b) || (!a.is_constant() && !b.is_constant());
    });
  };
  return sides_[0].is_done() ||
         std::ranges::equal(tensors_in({then}), tensors_in({otherwise}), loses_nothing);
}

bool Fork::can_join() {
  if (sides_[0].next != sides_[1].next) return false;
  catch_up();
  return std::ranges::all_of(live_, [&](Value value) { return are_joinable(value); });
}

std::optional<Dim> Fork::align_ranks(Operand& then, Operand& otherwise) const {
  if (!then.value) return std::nullopt;
  const Dim rank = select(condition_, then.rank.value_or(then.value.rank()),
                          otherwise.rank.value_or(otherwise.value.rank()));
  const int largest = std::max(then.value.rank(), otherwise.value.rank());
  for (Value* x : {&then.value, &otherwise.value}) {
    *x = unsqueeze(*x, axes_from(0, largest - x->rank()));
  }
  return rank == largest ? std::nullopt : std::optional(rank);
}

Results Fork::generalised(const std::vector<Results>& results) {
  splice_checks(scope_.graph, *subgraphs_[0], condition_, true);
  splice_checks(scope_.graph, *subgraphs_[1], condition_, false);
  const ValueMap<Value> copies = splice(scope_.graph, *subgraphs_[1], sides_[1].passed);
  const std::vector<Value> special = tensors_in(results[0]);
  std::vector<Value> values = tensors_in(results[1]);
  for (size_t i = 0; i < values.size(); ++i) {
    Shape shape = values[i].shape();
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      const Dim& other = special[i].extent(axis);
      if (!equal_if(condition_, other, shape[axis])) {
        // As an atom, so that the product of the extents stays one term.
        shape[axis] = max(select(condition_, other, shape[axis]), 0);
      }
    }
    values[i] = reshape(copies.at(values[i]), shape);
  }
  return with_tensors(results[1], values);
}

Results Fork::branched(std::vector<Results> results) {
  // An extent that is right on both sides needs no symbol of its own.
  std::vector<Value> values = tensors_in(results[0]);
  const std::vector<Value> others = tensors_in(results[1]);
  for (size_t i = 0; i < values.size(); ++i) {
    Shape shape = values[i].shape();
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      const Dim& other = others[i].extent(axis);
      if (equal_if(condition_, shape[axis], other)) shape[axis] = other;
    }
    values[i] = reshape(values[i], shape);
  }
  results[0] = with_tensors(results[0], values);

  std::vector<Value> inputs = sides_[0].passed;
  inputs.insert(inputs.end(), sides_[1].passed.begin(), sides_[1].passed.end());
  return add_if(scope_.graph, condition_, inputs, subgraphs_, results);
}

void Fork::join(bool may_generalise) {
  scope_.graph.cursor.origins = scope_.nodes[scope_.next]->origins;
  std::vector<Value> joined_values;
  std::vector<std::optional<Dim>> ranks;
  std::vector<Results> results(2);
  for (const Value value : live_) {
    Operand then = side(true).operand(value);
    Operand otherwise = side(false).operand(value);
    if (then.value && then.value.type() == otherwise.value.type() && !then.rank &&
        !otherwise.rank && same_dims_if(condition_, then.value, otherwise.value)) {
      // Made again outside, it still folds.
      std::vector<Value> none;
      scope_.operands[value] = pass_into(scope_.graph, {otherwise}, none)[0];
      continue;
    }
    joined_values.push_back(value);
    ranks.push_back(align_ranks(then, otherwise));
    results[0].push_back(then);
    results[1].push_back(otherwise);
  }
  const auto computation = [&](int i) {
    return Computation{*subgraphs_[i], sides_[i].passed, tensors_in(results[i])};
  };
  Results merged = may_generalise && is_special_case(condition_, computation(0), computation(1))
                       ? generalised(results)
                       : branched(results);
  for (size_t i = 0; i < merged.size(); ++i) {
    merged[i].rank = ranks[i];
    scope_.operands[joined_values[i]] = merged[i];
  }
  scope_.next = sides_[0].next;
}

}  // namespace nnplay::converter
