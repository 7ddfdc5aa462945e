// Copies of a model that is in memory.
#include <algorithm>

#include "converter/base/error.h"
#include "converter/import/onnx/model.h"
#include "converter/ir/graph/copy.h"

namespace nnplay::converter {

Value find_value(const OnnxModel& model, const std::string& name) {
  if (name.empty()) return {};
  const auto output = std::ranges::find(model.outputs, name, &Declaration::name);
  if (output != model.outputs.end())
    return model.graph->sink().input(output - model.outputs.begin());
  for (Node* node = model.graph->sink().previous(); node != nullptr; node = node->previous()) {
    for (int i = 0; i < node->output_count(); ++i) {
      if (node->output_name(i) == name) return node->output(i);
    }
  }
  return {};
}

OnnxModel needed_part(const OnnxModel& model, const std::vector<std::string>& outputs) {
  OnnxModel part = model;
  const GraphCopy copy = copy_graph(*model.graph);
  part.graph = copy.graph;
  Graph& graph = *part.graph;
  if (!outputs.empty()) {
    graph.redefine(graph.sink(), Sink{}, {});
    part.outputs.clear();
  }
  for (const std::string& name : outputs) {
    const Value value = find_value(model, name);
    if (!value) invalid("the model has no tensor \"{}\"", name);
    graph.add_output(copy.values.at(value));
    part.outputs.push_back({.name = name});
  }
  // The order of the nodes has all that the control edges say.
  for (Node* node = &graph.sink(); node != nullptr; node = node->previous()) {
    while (!node->control_inputs().empty()) {
      graph.remove_control_edge(*node->control_inputs().back(), *node);
    }
  }
  part.node_count = std::ranges::count_if(graph.nested_nodes(), &Node::as<OnnxOp>);
  for (Node* node : graph.nodes()) graph.prune(*node);
  return part;
}

}  // namespace nnplay::converter
