// If, Loop and Scan.
#include <algorithm>
#include <array>

#include "converter/base/invalid_model.h"
#include "converter/import/expansion/expansion.h"
#include "converter/import/expansion/subgraphs.h"

namespace nnplay::converter {
namespace {

std::vector<Operand> followed_by(std::vector<Operand> front, const std::vector<Operand>& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

std::vector<Operand> operands_of(const Call& call, int begin, int end) {
  std::vector<Operand> operands;
  for (int i = begin; i < end; ++i) operands.push_back(call.operand(i));
  return operands;
}

const char* branch_name(bool then) { return then ? "then_branch" : "else_branch"; }

Results inline_branch(const Call& call, bool then) {
  call.ignore({branch_name(!then)});
  const Call::Subgraph branch = call.subgraph(branch_name(then));
  return call.expansion().expand(branch.body, call.graph(), branch.captures);
}

/// Inlines one branch, and makes its condition a check.
Results insist_on(const Call& call, const Dim& condition, bool then, const std::string& reason) {
  require(call.graph(), then ? condition : negation(condition),
          fmt::format("these inputs take its {}, which cannot run: {}", branch_name(!then),
                      escape_braces(reason)));
  return inline_branch(call, then);
}

/// Where each branch only gives a large constant, as the rotary tables for short and for long texts
/// are, a view of one of the two. An If would copy it in each run. Null otherwise.
Value chosen_table(Graph& graph, const Dim& condition, Value then, Value otherwise) {
  // A copy of less takes about a microsecond.
  constexpr int64_t kLeastElements = 1 << 14;
  if (!then.made_by<Constant>() || !otherwise.made_by<Constant>() || then.rank() == 0 ||
      part_of(then.shape(), 1, then.rank()) != part_of(otherwise.shape(), 1, otherwise.rank()) ||
      std::max(stored_tensor(then).count(), stored_tensor(otherwise).count()) < kLeastElements) {
    return {};
  }
  const Value tables =
      concat({constant(graph, stored_tensor(otherwise)), constant(graph, stored_tensor(then))}, 0);
  const Dim& rows = otherwise.extent(0);
  return slice(tables, 0, condition * rows, rows + condition * (then.extent(0) - rows));
}

Results if_op(const Call& call) {
  Graph& graph = call.graph();
  const Dim condition = read_condition(call.input(0));
  if (condition.is_constant()) return inline_branch(call, condition == 1);
  const Expansion::Undecided question{&call.node(), &graph, condition, condition.typical() != 0};
  if (const auto decision = call.expansion().decision(question)) {
    if (decision->is_certain) return inline_branch(call, decision->then);
    return insist_on(call, condition, decision->then, decision->reason);
  }

  std::vector<Value> inputs;
  std::vector<std::shared_ptr<Graph>> subgraphs;
  std::vector<Results> results;
  for (const bool then : {true, false}) {
    const Call::Subgraph branch = call.subgraph(branch_name(then));
    Graph& subgraph = *subgraphs.emplace_back(graph.new_subgraph());
    try {
      results.push_back(call.expansion().expand(branch.body, subgraph,
                                                pass_into(subgraph, branch.captures, inputs)));
    } catch (const InvalidModel& error) {
      return insist_on(call, condition, !then, error.what());
    } catch (const Expansion::Undecided& inner) {
      // Its condition may be unknown outside the branch. A fork here inlines the branch.
      if (inner.condition.from_data() && call.expansion().can_fork())
        throw Expansion::Undecided{question};
      throw;
    }
  }
  if (!make_alike(*subgraphs[0], results[0], *subgraphs[1], results[1])) {
    throw Expansion::Undecided{question};
  }

  const std::array values = {tensors_in(results[0]), tensors_in(results[1])};
  std::vector<Value> tables(values[0].size());
  std::ranges::transform(values[0], values[1], tables.begin(), [&](Value then, Value otherwise) {
    return chosen_table(graph, condition, then, otherwise);
  });
  const auto has_effects = [](const auto& body) { return !body->sink().control_inputs().empty(); };
  if (std::ranges::count(tables, Value{}) == 0 && std::ranges::none_of(subgraphs, has_effects))
    return with_tensors(results[0], tables);
  return add_if(graph, condition, inputs, subgraphs, results);
}

/// Splits what a body returns into the carried values and the stacked ones.
Iteration iteration_of(const Results& results, size_t first, size_t carried) {
  if (results.size() < first + carried) invalid("its body has too few outputs");
  const auto middle = results.begin() + first + carried;
  return {{results.begin() + first, middle}, {middle, results.end()}};
}

/// Whether a loop runs the iteration numbered `first`, on which a rank depends.
bool runs_iteration(const Call& call, int first, const Dim& runs) {
  if (runs.is_constant()) return runs == 1;
  const Expansion::Undecided question{&call.node(), &call.graph(), runs, true, true, first};
  const auto decision = call.expansion().decision(question);
  if (!decision) throw Expansion::Undecided{question};
  if (!decision->is_certain) {
    require(call.graph(), decision->then ? runs : negation(runs),
            fmt::format("with these inputs it {} iteration {}, and then cannot run: {}",
                        decision->then ? "ends before" : "reaches", first,
                        escape_braces(decision->reason)));
  }
  return decision->then;
}

/// The iterations from `first` on. One that changes a rank, as when a sum starts from a scalar, is
/// expanded on its own, before the loop.
Results loop_from(const Call& call, int first, const Dim& limit, const Dim& enters,
                  const std::vector<Operand>& carried, const LoopBody& body) {
  constexpr int kMostPeeled = 2;
  Graph& graph = call.graph();
  const std::vector<Operand> captures = call.subgraph("body").captures;
  const Dim left = limit == kUnbounded ? limit : limit - first;
  try {
    return loop(graph, left, enters, carried, captures,
                [&](Graph& inner, const Dim& iteration, const auto&... operands) {
                  return body(inner, iteration + first, operands...);
                });
  } catch (const ChangingRank& change) {
    if (first == kMostPeeled) throw;
    if (!runs_iteration(call, first, both(enters, less(0, left)))) {
      return followed_by(carried, change.empty_stacks(graph));
    }
  }
  const Iteration peeled = body(graph, first, carried, captures);
  Results results = loop_from(call, first + 1, limit, peeled.goes_on, peeled.carried, body);
  for (size_t i = 0; i < peeled.stacked.size(); ++i) {
    const Value head = unsqueeze(peeled.stacked[i].value, {0});
    Value& rest = results[carried.size() + i].value;
    // After no more iterations, the rest has 0 for each extent that they would have set.
    const Shape like_head = joined({rest.extent(0)}, peeled.stacked[i].value.shape());
    if (rest.rank() != head.rank()) invalid("a stacked output changes its rank");
    for (int axis = 1; axis < head.rank(); ++axis) {
      require(graph, either(equal(rest.extent(0), 0), equal(head.extent(axis), rest.extent(axis))),
              "a stacked output's extent changes from {} to {} between iterations",
              {head.extent(axis), rest.extent(axis)});
    }
    rest = concat({head, reshape(rest, like_head)}, 0);
  }
  return results;
}

Results loop_op(const Call& call) {
  const Call::Subgraph body = call.subgraph("body");
  const Dim limit = call.optional_input(0) ? call.dim_input(0) : kUnbounded;
  const Dim enters = call.optional_input(1) ? read_condition(call.input(1)) : 1;
  const auto iterate = [&](Graph& graph, const Dim& iteration, const std::vector<Operand>& carried,
                           const std::vector<Operand>& captures) {
    const Operand number(reshape(dims(graph, {iteration}), {}), ElementType::I64);
    const Operand yes = converted(scalar_like(number.value, 1.0), ElementType::Bool);
    const Results results = call.expansion().expand(
        body.body, graph, followed_by(followed_by({number, yes}, carried), captures));
    Iteration next = iteration_of(results, 1, carried.size());
    if (!results[0].value) invalid("its body's first output must be the condition");
    next.goes_on = read_condition(results[0].value);
    return next;
  };
  return loop_from(call, 0, limit, enters, operands_of(call, 2, call.input_count()), iterate);
}

/// The attributes of a Scan, with one entry for each scanned input or output.
struct ScanAxes {
  std::vector<int64_t> input_axes, input_directions, output_axes, output_directions;
};

int64_t entry(const std::vector<int64_t>& list, size_t index) {
  return index < list.size() ? list[index] : 0;
}

/// `operands` are the states and then the `scanned` inputs.
Results scan(const Call& call, Graph& graph, const std::vector<Operand>& operands, size_t scanned,
             const std::vector<Operand>& captures, const ScanAxes& axes) {
  const std::vector<Operand> states(operands.begin(), operands.end() - scanned);
  std::vector<Operand> inputs(operands.end() - scanned, operands.end());
  Dim length;
  for (size_t i = 0; i < scanned; ++i) {
    Value& x = inputs[i].value;
    x = move_axis(x, entry(axes.input_axes, i), 0);
    if (entry(axes.input_directions, i) != 0) x = reverse(x, 0);
    length = i == 0 ? x.extent(0) : require_equal(graph, length, x.extent(0), "scanned lengths");
  }
  const auto iterate = [&](Graph& inner, const Dim& iteration, const std::vector<Operand>& carried,
                           std::vector<Operand> outer) {
    for (size_t i = 0; i < scanned; ++i) outer[i].value = pick(outer[i].value, 0, iteration);
    return iteration_of(
        call.expansion().expand(call.subgraph("body").body, inner, followed_by(carried, outer)), 0,
        carried.size());
  };
  Results results = loop(graph, length, 1, states, followed_by(inputs, captures), iterate);
  for (size_t i = 0; states.size() + i < results.size(); ++i) {
    Value& y = results[states.size() + i].value;
    if (entry(axes.output_directions, i) != 0) y = reverse(y, 0);
    y = move_axis(y, 0, entry(axes.output_axes, i));
  }
  return results;
}

Results scan_op(const Call& call) {
  const bool batched = call.opset() < 9;
  const int64_t scanned = call.integer("num_scan_inputs");
  const std::vector<Operand> operands = operands_of(call, batched ? 1 : 0, call.input_count());
  if (scanned < 1 || scanned > std::ssize(operands) ||
      std::ranges::any_of(operands, [](const Operand& x) { return !x.value; })) {
    invalid("it must have {} tensors to scan, after its states", scanned);
  }
  const std::vector<Operand> captures = call.subgraph("body").captures;
  if (!batched) {
    return scan(call, call.graph(), operands, scanned, captures,
                {call.integers("scan_input_axes"), call.integers("scan_input_directions"),
                 call.integers("scan_output_axes"), call.integers("scan_output_directions")});
  }

  // In opset 8, everything has a batch axis first, and each entry of the batch is a scan.
  if (call.optional_input(0))
    refuse("sequence_lens is not supported; export with opset 9 or later");
  const auto each = [&](Graph& graph, const Dim& index, const std::vector<Operand>& /*carried*/,
                        const std::vector<Operand>& outer) {
    std::vector<Operand> own(outer.begin(), outer.begin() + std::ssize(operands));
    for (Operand& operand : own) operand.value = pick(operand.value, 0, index);
    return Iteration{.stacked = scan(call, graph, own, scanned,
                                     {outer.begin() + std::ssize(operands), outer.end()},
                                     {.input_directions = call.integers("directions")})};
  };
  return loop(call.graph(), operands[0].value.extent(0), 1, {}, followed_by(operands, captures),
              each);
}

constexpr Operator kControlFlowRows[] = {
    {"If", if_op, "The branches may [differ in rank](limits.md#ranks-that-vary)."},
    {"Loop", loop_op,
     "A carried value may change its size, and in the first two iterations its rank. To change "
     "that "
     "later, it needs a constant number of iterations."},
    {"Scan", scan_op, "Not opset 8's `sequence_lens`."},
};

}  // namespace

extern const Family kControlFlowOperators = {"Control flow", kControlFlowRows};

}  // namespace nnplay::converter
