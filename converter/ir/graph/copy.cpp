#include "converter/ir/graph/copy.h"

namespace nnplay::converter {

GraphCopy copy_graph(const Graph& original, const Translation& translate) {
  GraphCopy copy{original.new_subgraph(), {}};
  Graph& graph = *copy.graph;
  std::unordered_map<const Node*, Node*> nodes = {{&original.source(), &graph.source()}};
  const auto define = [&](Value value, Value copied) {
    copy.values[value] = copied;
    copied.node->output_name(copied.index) = value.node->output_name(value.index);
  };
  const auto copy_control_edges = [&](const Node& node, Node& copied) {
    for (const Node* before : node.control_inputs()) {
      graph.add_control_edge(*nodes.at(before), copied);
    }
  };

  for (const Value input : original.source().outputs())
    define(input, graph.add_input(input.type()));
  for (const Node* node : original.nodes()) {
    std::vector<Value> inputs = node->inputs();
    for (Value& input : inputs) input = input ? copy.values.at(input) : input;
    graph.cursor.origins = node->origins;
    if (const Value translated = translate ? translate(*node, inputs) : Value{}) {
      nodes[node] = translated.node;
      define(node->output(), translated);
    } else {
      Node& copied = *(nodes[node] = &graph.copy_node(*node, inputs));
      for (auto& subgraph : copied.subgraphs) subgraph = copy_graph(*subgraph, translate).graph;
      for (const Value output : node->outputs()) define(output, copied.output(output.index));
    }
    copy_control_edges(*node, *nodes[node]);
  }
  for (const Value output : original.sink().inputs()) graph.add_output(copy.values.at(output));
  copy_control_edges(original.sink(), graph.sink());
  graph.cursor.origins.clear();
  return copy;
}

}  // namespace nnplay::converter
