#include "converter/passes/rewrite.h"

#include <algorithm>

namespace nnplay::converter {
namespace {

/// A long chain of rewrites would otherwise carry an ever longer list.
constexpr size_t kMostOrigins = 32;

/// Those of the nodes that do work, the earliest first.
std::vector<std::string> origins_of(const std::vector<Node*>& removed) {
  std::vector<std::string> origins;
  for (auto node = removed.rbegin(); node != removed.rend(); ++node) {
    for (const std::string& origin : (*node)->origins) {
      if (!(*node)->inputs().empty() && origins.size() < kMostOrigins &&
          std::find(origins.begin(), origins.end(), origin) == origins.end()) {
        origins.push_back(origin);
      }
    }
  }
  return origins;
}

}  // namespace

int64_t rewrite(Graph& graph, const Rule& rule) {
  int64_t count = 0;
  for (Node* node : graph.nodes()) {
    if (node->is_removed() || node->output_count() != 1) continue;
    graph.cursor = {node, node->origins};
    const Node* last_old = node->previous();
    const Value replacement = rule(*node);
    std::vector<Node*> added;
    for (Node* each = node->previous(); each != last_old; each = each->previous()) {
      added.push_back(each);
    }
    if (replacement) {
      ++count;
      graph.replace_uses(node->output(), replacement);
    }
    for (Node* each : added) graph.prune(*each);
    if (!replacement) continue;
    const std::vector<std::string> origins = origins_of(graph.prune(*node));
    for (Node* each : added) each->origins = origins;
  }
  graph.cursor = {&graph.sink(), {}};
  return count;
}

const Node* made_by(Value value, MapOp op) {
  const auto* function = value.made_by<Elementwise>();
  return function != nullptr && function->op == op ? value.node : nullptr;
}

std::optional<double> number_beside(Value value, Value other) {
  if (value.rank() > other.rank()) return std::nullopt;
  for (int back = 1; back <= value.rank(); ++back) {
    if (value.extent(-back) != 1 && value.extent(-back) != other.extent(-back)) return std::nullopt;
  }
  return uniform_value(value);
}

std::optional<Layer> Layer::making(Value value) {
  const auto* conv = value.made_by<Conv>();
  const auto* product = value.made_by<MatMul>();
  if ((!conv && !product) || value.element() != ElementType::F32 || !has_one_use(value) ||
      (conv ? conv->activation : product->activation) != Elementwise{}) {
    return std::nullopt;
  }
  Layer layer{value.node->op(), value.node->inputs(), value.type(), conv ? 1 : value.rank() - 1};
  layer.inputs.resize(kResidual + 1);
  return layer;
}

Value Layer::channel_vector(Value value) const {
  const int skipped = static_cast<int>(type.shape.size()) - value.rank();
  const Dim& channels = type.shape[channel_axis];
  if (!is_constant(value) || skipped < 0 || !channels.is_constant()) return {};
  for (int axis = 0; axis < value.rank(); ++axis) {
    const Dim& extent = value.extent(axis);
    if (extent != 1 && (skipped + axis != channel_axis || extent != channels)) return {};
  }
  return broadcast_to(reshape(value, {element_count(value.shape())}), {channels});
}

void Layer::set_activation(const Elementwise& activation) {
  if (const auto* conv = op.as<Conv>()) {
    op = Conv{conv->window, conv->groups, activation};
  } else {
    op = MatMul{activation};
  }
}

}  // namespace nnplay::converter
