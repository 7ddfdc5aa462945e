// Which tensors are bytes: those that come from integer layers and go only to integer layers,
// straight or through carriers. So an output of the graph, and whatever a float32 layer reads, is
// made from the sums without rounding.
#include <algorithm>
#include <ranges>
#include <utility>

#include "converter/passes/rewriting/rewrite.h"
#include "converter/quantize/scheme.h"

namespace nnplay::converter {
namespace {

using NodeSet = std::unordered_set<const Node*>;

NodeSet static_layers(const Scheme& scheme) {
  NodeSet layers;
  for (const LayerChoice& layer : scheme) {
    if (layer.arithmetic == Arithmetic::Static) layers.insert(layer.node);
  }
  return layers;
}

/// Whether the node only moves or picks elements, so that its inputs and output share their
/// quantisation parameters.
bool keeps_quant_params(const Node& node) {
  const auto* pool = node.as<Pool>();
  return node.as<Reshape>() || node.as<Transpose>() || node.as<Slice>() || node.as<Concat>() ||
         (pool && pool->op == PoolOp::Max);
}

bool is_activation_of_sum(const Node& node) {
  const auto* function = node.as<Elementwise>();
  return function && is_activation(function->op) && made_by(node.input(0), MapOp::Add) &&
         has_one_use(node.input(0));
}

bool is_carrier(const Node& node) {
  return node.output_count() == 1 && node.output().element() == ElementType::F32 &&
         (keeps_quant_params(node) || node.as<Pool>() || made_by(node.output(), MapOp::Add) ||
          is_activation_of_sum(node));
}

/// The values that some reader wants as bytes, and none as float32. A residual may be either.
ValueSet wanted_as_bytes(const std::vector<Node*>& nodes, const NodeSet& layers) {
  ValueSet wanted;
  for (const Node* node : std::views::reverse(nodes)) {
    if (!layers.contains(node) && !is_carrier(*node)) continue;
    const auto wants = [&](const Use& use) {
      return (layers.contains(use.node) && use.input == kX) || wanted.contains(use.node->output());
    };
    const auto accepts = [&](const Use& use) { return wants(use) || layers.contains(use.node); };
    const std::vector<Use>& uses = node->output().uses();
    if (std::ranges::any_of(uses, wants) && std::ranges::all_of(uses, accepts)) {
      wanted.insert(node->output());
    }
  }
  return wanted;
}

}  // namespace

ValueSet byte_values(const Graph& graph, const Scheme& scheme) {
  const std::vector<Node*> nodes = graph.nodes();
  const NodeSet layers = static_layers(scheme);
  const ValueSet wanted = wanted_as_bytes(nodes, layers);
  ValueSet bytes;
  const auto is_bytes = [&](Value value) { return bytes.contains(value); };
  for (const Node* node : nodes) {
    if (!wanted.contains(node->output())) continue;
    const bool has_bytes = node->as<Concat>() ? std::ranges::any_of(node->inputs(), is_bytes)
                                              : std::ranges::all_of(node->inputs(), is_bytes);
    if (!layers.contains(node) && !has_bytes) continue;
    bytes.insert(node->output());
    // They fuse, with no rounding between them.
    if (is_activation_of_sum(*node)) bytes.erase(node->input(0));
  }
  return bytes;
}

std::vector<std::vector<Value>> coded_values(const Graph& graph, const Scheme& scheme) {
  const ValueSet bytes = byte_values(graph, scheme);
  const NodeSet layers = static_layers(scheme);
  std::vector<std::vector<Value>> sets;
  ValueMap<size_t> set_of;
  const auto add = [&](Value value) {
    if (set_of.emplace(value, sets.size()).second) sets.push_back({value});
  };
  const auto join = [&](size_t kept, size_t emptied) {
    if (kept == emptied) return;
    for (const Value value : std::exchange(sets[emptied], {})) {
      sets[kept].push_back(value);
      set_of[value] = kept;
    }
  };
  for (const Node* node : graph.nodes()) {
    if (layers.contains(node)) add(node->input(kX));
    if (!bytes.contains(node->output())) continue;
    add(node->output());
    if (!keeps_quant_params(*node)) continue;
    for (const Value input : node->inputs()) {
      if (bytes.contains(input)) join(set_of.at(input), set_of.at(node->output()));
    }
  }
  std::erase_if(sets, [](const std::vector<Value>& set) { return set.empty(); });
  return sets;
}

}  // namespace nnplay::converter
