#include "converter/passes/rewriting/rewrite.h"

#include <algorithm>

#include "converter/base/progress.h"
#include "converter/ir/builder/settle.h"
#include "converter/ir/graph/quantized_primitives.h"
#include "converter/passes/rewriting/exactness.h"

namespace nnplay::converter {
namespace {

/// A long chain of rewrites would otherwise carry an ever longer list.
constexpr size_t kMostOrigins = 32;
/// To read the clock costs more than most rules take to decline a node.
constexpr size_t kNodesPerBeat = 64;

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

void inherit(const std::vector<Node*>& added, const std::vector<Node*>& removed) {
  const std::vector<std::string> origins = origins_of(removed);
  const auto placed = std::ranges::find_if(removed, [](Node* node) { return !is_native(*node); });
  for (Node* node : added) {
    node->origins = origins;
    if (placed != removed.end() && can_be_placed(*node)) {
      node->backend = (*placed)->backend;
    }
  }
}

}  // namespace

const Elementwise* fused_activation(const Node& node) {
  return as_layer(node) != nullptr ? &as_layer(node)->activation : nullptr;
}

std::vector<Graph*> graphs_in(Graph& graph) {
  std::vector<Graph*> graphs = {&graph};
  for (const Node* node : graph.nodes()) {
    for (const auto& subgraph : node->subgraphs) {
      const std::vector<Graph*> inner = graphs_in(*subgraph);
      graphs.insert(graphs.end(), inner.begin(), inner.end());
    }
  }
  return graphs;
}

int64_t rewrite(Graph& graph, const Rule& rule) {
  int64_t count = 0;
  const std::vector<Node*> nodes = graph.nodes();
  for (size_t at = 0; at < nodes.size(); ++at) {
    // In a graph that outgrows the cache, most of a walk is spent waiting for the next node.
    constexpr size_t kAhead = 8;
    const auto* coming =
        reinterpret_cast<const char*>(nodes[std::min(at + kAhead, nodes.size() - 1)]);
    for (size_t line = 0; line < sizeof(Node); line += 64) __builtin_prefetch(coming + line);
    Node* node = nodes[at];
    if (at % kNodesPerBeat == 0) ProgressInForce::heartbeat();
    if (node->is_removed() || node->output_count() != 1) continue;
    graph.cursor = {node, node->origins};
    const Node* last_old = node->previous();
    Value replacement = rule(*node);
    if (replacement && replacement.type() != node->output().type()) replacement = {};
    if (replacement) settle_order(graph, last_old, {replacement});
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
    inherit(added, graph.prune(*node));
  }
  graph.cursor = {&graph.sink(), {}};
  return count;
}

bool is_own_constant(Value value) {
  if (!is_constant(value)) return false;
  while (has_one_use(value) && is_view(*value.node)) value = value.node->input(0);
  return has_one_use(value);
}

double largest_magnitude(Value constant) { return Magnitudes::of(*tensor_of(constant)).largest; }

bool lies_channels_last(Value image) {
  constexpr int kFurthest = 8;
  for (int step = 0; step < kFurthest && image.made_by<Elementwise>(); ++step) {
    image = image.node->input(0);
  }
  return image.made_by<Conv>() || image.made_by<Pool>() || image.made_by<IntegerPool>();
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

Value vector_along(Value value, const Shape& shape, int axis) {
  const int skipped = static_cast<int>(shape.size()) - value.rank();
  if (!is_constant(value) || skipped < 0 || !shape[axis].is_constant()) return {};
  for (int own = 0; own < value.rank(); ++own) {
    const Dim& extent = value.extent(own);
    if (extent != 1 && (skipped + own != axis || extent != shape[axis])) return {};
  }
  return broadcast_to(reshape(value, {element_count(value.shape())}), {shape[axis]});
}

int channel_axis_of(const Node& layer) { return layer.as<Conv>() ? 1 : layer.output().rank() - 1; }

std::optional<Layer> Layer::making(Value value) {
  const Elementwise* activation = value ? fused_activation(*value.node) : nullptr;
  if (activation == nullptr || *activation != Elementwise{} ||
      value.element() != ElementType::F32 || !has_one_use(value)) {
    return std::nullopt;
  }
  return Layer(*value.node);
}

Layer::Layer(const Node& node)
    : op(node.op()),
      common(*as_layer(node)),
      inputs(node.inputs()),
      type(node.output().type()),
      channel_axis(channel_axis_of(node)) {
  if (inputs.size() <= kResidual) inputs.resize(kResidual + 1);
}

}  // namespace nnplay::converter
