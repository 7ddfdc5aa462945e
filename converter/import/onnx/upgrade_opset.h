// Brings ONNX nodes to a later opset. In a graph each node has its own, but a file has only one.
#pragma once

#include "converter/ir/graph/copy.h"

namespace nnplay::converter {

/// A copy of `graph` that computes the same at `opset`, subgraphs included. `types` are those that
/// are known of its values. Refuses the few old forms that have no later equivalent.
std::shared_ptr<Graph> upgrade_opset(const Graph& graph, int64_t opset,
                                     const ValueMap<TensorType>& types);

}  // namespace nnplay::converter
