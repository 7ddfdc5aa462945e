// Finds which recurrent layers step through time, in a model that is to keep no other memory.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "converter/ir/graph/graph.h"
#include "converter/ir/program/interface.h"

namespace nnplay::converter {

/// The model, expanded again with one fixed axis of an input made dynamic.
struct FreedAxis {
  /// Null if the model needs that axis fixed.
  std::shared_ptr<Graph> graph;
  /// Whether the options had fixed it, and not the model.
  bool by_option = false;
};
using FreeAxis = std::function<FreedAxis(const std::string& input, int axis)>;

/// For each recurrent layer of `whole`, whether it steps through time. `whole` and `declared` are
/// the variants of `graph` that stream.h describes. Refuses any other node that looks across time.
std::vector<bool> find_layers_in_time(const Graph& graph, const Interface& interface,
                                      const Graph& whole, const Graph& declared,
                                      const FreeAxis& free_axis);

}  // namespace nnplay::converter
