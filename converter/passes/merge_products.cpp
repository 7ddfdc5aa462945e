// Makes one step of several small products of one input, such as attention's Q, K and V.
//
//   matmul(x, v), matmul(x, w)   =>   slices of matmul(x, concat(v, w))
//
// Convolutions with one window are merged too, if each has less than a vector of outputs, as a
// detector's heads do. They all have constant weights of their own, constant biases, the same
// activation and back end, and no residual. None is an output of the graph, which would then have
// to be copied out.
#include <algorithm>
#include <unordered_map>

#include "converter/passes/passes.h"
#include "converter/passes/rewriting/rewrite.h"
#include "schema/panels.h"

namespace nnplay::converter {
namespace {

/// In multiply-adds, about a tenth of a millisecond. Beside more than that, starting a step and
/// waking its threads cost nothing, and merging would only copy the weights.
constexpr double kMostWork = 1 << 22;

/// Of the weights. That of the result is `channel_axis`.
int column_axis(const Node& node) { return node.as<Conv>() ? 0 : 1; }
int channel_axis(const Node& node) { return node.as<Conv>() ? 1 : node.output().rank() - 1; }

bool is_small(const Node& node, double most_work) {
  const Value weights = node.input(kWeights);
  if (at_full_precision<Conv>(node)) {
    return node.as<Conv>()->groups == 1 && at_most(weights.extent(0), NNP_PANEL_WIDTH - 1);
  }
  return at_full_precision<MatMul>(node) && weights.rank() == 2 &&
         static_cast<double>(element_count(node.output().shape()).typical()) *
                 static_cast<double>(weights.extent(0).typical()) <=
             most_work;
}

bool can_merge(const Node& node, double most_work) {
  if ((!node.as<MatMul>() && !node.as<Conv>()) || node.output().element() != ElementType::F32) {
    return false;
  }
  const Value weights = node.input(kWeights);
  const Value bias = node.input(kBias);
  const std::vector<Use>& uses = node.output().uses();
  return is_small(node, most_work) && is_own_constant(weights) && (!bias || is_constant(bias)) &&
         !node.input(kResidual) && std::none_of(uses.begin(), uses.end(), [](const Use& use) {
           return use.node->as<Sink>();
         });
}

/// Where a product's columns are in the merged one.
struct Columns {
  Value merged;
  Dim start;
};
using Places = std::unordered_map<const Node*, Columns>;

/// Builds one product for `first` and those like it, if there are any.
void merge_siblings(const Node& first, double most_work, Places& places) {
  const Value x = first.input(kX);
  const int rows = 1 - column_axis(first);
  std::vector<const Node*> siblings;
  for (const Use& use : x.uses()) {
    const Node& node = *use.node;
    if (use.input == kX && node.op() == first.op() && node.backend == first.backend &&
        can_merge(node, most_work) &&
        node.input(kWeights).extent(rows) == first.input(kWeights).extent(rows)) {
      siblings.push_back(&node);
    }
  }
  if (siblings.size() < 2) return;

  // A later sibling's constants stand later in the graph, so they are made again here.
  const auto here = [&](Value value) { return constant(x.graph(), *tensor_of(value)); };
  std::vector<Value> weights;
  std::vector<Value> biases;
  TensorType type = first.output().type();
  Dim& width = type.shape[channel_axis(first)] = 0;
  for (const Node* node : siblings) {
    const Dim columns = node->output().extent(channel_axis(first));
    weights.push_back(here(node->input(kWeights)));
    biases.push_back(node->input(kBias) ? here(node->input(kBias))
                                        : broadcast_to(scalar_like(x, 0.0), {columns}));
    places[node].start = width;
    width += columns;
  }
  const Value merged =
      add_primitive(first.op(), {x, concat(weights, column_axis(first)), concat(biases, 0)}, type);
  for (const Node* node : siblings) places[node].merged = merged;
}

int64_t merge_up_to(Graph& graph, double most_work) {
  ValueSet visited;
  Places places;
  return rewrite(graph, [&](Node& node) -> Value {
    if (can_merge(node, most_work) && visited.insert(node.input(kX)).second)
      merge_siblings(node, most_work, places);
    const auto place = places.find(&node);
    if (place == places.end()) return {};
    const auto [merged, start] = place->second;
    std::vector<std::string>& origins = merged.node->origins;
    origins.insert(origins.end(), node.origins.begin(), node.origins.end());
    return slice(merged, channel_axis(node), start, node.output().extent(channel_axis(node)));
  });
}

}  // namespace

int64_t merge_products(Graph& graph) { return merge_up_to(graph, kMostWork); }
int64_t merge_all_products(Graph& graph) { return merge_up_to(graph, INFINITY); }

}  // namespace nnplay::converter
