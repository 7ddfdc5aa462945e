// Copying a whole graph, as it is or with some nodes translated.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "converter/ir/graph/graph.h"

namespace nnplay::converter {

struct GraphCopy {
  std::shared_ptr<Graph> graph;
  /// What stands for each value of the original, apart from those of its subgraphs.
  ValueMap<Value> values;
};

/// Given a node of the original and the copies of its inputs, builds what stands for its one
/// output. An absent value has the node copied.
using Translation = std::function<Value(const Node& node, const std::vector<Value>& inputs)>;

/// Subgraphs are copied and translated too. Symbols and the data of constants are shared.
GraphCopy copy_graph(const Graph& original, const Translation& translate = {});

}  // namespace nnplay::converter
