#include "converter/import/expansion/needs.h"

#include <algorithm>
#include <map>

#include "converter/import/expansion/subgraphs.h"

namespace nnplay::converter {
namespace {

const std::string& name_of(Value value) { return value.node->output_name(value.index); }

/// A walk from values and sizes back to a graph's inputs.
struct Trace {
  /// By a symbol's id, the data that the graph reads it from.
  std::map<int, Value> data_of;
  InputNeeds needs;
  std::vector<Value> pending;

  explicit Trace(const Graph& graph) {
    for (const Node* node : graph.nodes()) {
      const auto* read = node->as<ReadDims>();
      if (read == nullptr) continue;
      for (const Dim& size : read->symbols) {
        for (const Symbol* symbol : size.symbols()) data_of[symbol->id] = node->input(0);
      }
    }
  }

  void add_sizes(const Shape& sizes) {
    for (const Dim& size : sizes) {
      for (const Symbol* symbol : size.symbols()) {
        if (symbol->from_data) {
          pending.push_back(data_of[symbol->id]);
        } else {
          needs.shapes.insert(symbol->name.substr(0, symbol->name.rfind('[')));  // "x[2]"
        }
      }
    }
  }

  InputNeeds finish() {
    for (ValueSet seen; !pending.empty();) {
      const Value next = pending.back();
      pending.pop_back();
      if (!next || !seen.insert(next).second) continue;
      if (next.made_by<Source>()) needs.values.insert(name_of(next));
      if (const auto* sizes = next.made_by<Dims>()) add_sizes(sizes->values);
      add_sizes(next.shape());
      pending.insert(pending.end(), next.node->inputs().begin(), next.node->inputs().end());
    }
    for (const std::string& name : needs.values) needs.shapes.erase(name);
    return needs;
  }
};

}  // namespace

InputNeeds needs_of(Value value) {
  Trace trace(value.graph());
  trace.pending = {value};
  return trace.finish();
}

InputNeeds needs_of(const Graph& graph, const Shape& shape) {
  Trace trace(graph);
  trace.add_sizes(shape);
  return trace.finish();
}

InputNeeds needs_outside(const Graph& graph, const InputNeeds& inside,
                         const std::vector<Operand>& operands) {
  const std::vector<Value> passed = tensors_in(operands);
  Trace trace(graph);
  trace.needs.shapes = inside.shapes;
  for (const std::string& name : inside.values) {
    // A capture keeps its name. What a loop carries may come from any operand.
    const auto captured = std::ranges::find(passed, name, name_of);
    if (name.empty() || captured == passed.end()) {
      trace.pending.insert(trace.pending.end(), passed.begin(), passed.end());
    } else {
      trace.pending.push_back(*captured);
    }
  }
  return trace.finish();
}

}  // namespace nnplay::converter
