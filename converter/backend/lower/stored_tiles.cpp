// Chooses the layers whose Winograd filters go into the file, beside their plain weights.
//
// The player can transform filters as it runs, which costs little where each serves many tiles, and
// beats reading them where it serves very few. In between it is faster to read them, but they are
// up to nine times the weights. So layers get them in the order of their gain, within a budget.
#include <algorithm>
#include <map>
#include <unordered_set>

#include "converter/backend/lower/winograd.h"
#include "converter/ir/builder/builder.h"
#include "converter/ir/graph/sequence_primitives.h"

namespace nnplay::converter {
namespace {

/// Stored filters may have this many times the elements of all the layers' weights, less what other
/// constants take.
constexpr double kBudget = 1.8;
/// Where they are used sparingly, beyond so many that the file is small anyway.
constexpr double kSpareBudget = 0.45;
constexpr double kFewFloats = 1024 * 1024;
/// They must take this much off a layer's time.
constexpr double kLeastGain = 0.03;
/// With fewer tiles they gain only on a core that is slow beside its memory, unless they are so
/// few that they stay in the cache.
constexpr double kFewestTiles = 12;
constexpr double kCachedFloats = 32 * 1024;

/// Layers that share their weights and their tile.
struct Candidate {
  Value weights;
  WinogradTile tile;
  double floats;
  double gain = 0;
  std::vector<const Node*> layers;
};

void consider(const Node& node, std::vector<Candidate>& same_weights) {
  const ConvSizes sizes = typical_sizes(node);
  // The widest vectors wait longest for filters that are made.
  const ConvCost cost(sizes, {.lanes = NNP_PANEL_WIDTH, .fuses = true});
  const std::optional<WinogradTile> tile = cost.best_stored_tile();
  if (!tile) return;
  if (cost.tiles_of(*tile) < kFewestTiles && cost.filter_floats(*tile) > kCachedFloats) return;
  const double gain = cost.least() - cost.with(*tile, Filters::Stored);
  if (gain < kLeastGain * cost.least()) return;
  auto same = std::ranges::find(same_weights, *tile, &Candidate::tile);
  if (same == same_weights.end()) {
    same = same_weights.insert(same, {node.input(kWeights), *tile, cost.filter_floats(*tile)});
  }
  same->gain += gain;
  same->layers.push_back(&node);
}

/// The room, in floats, of the constants that are no weights or tables. Folding can make them
/// large.
double other_constants(const std::vector<Node*>& nodes) {
  std::unordered_set<const Node*> trained;
  for (const Node* node : nodes) {
    if (node->as<Conv>() || node->as<MatMul>() || node->as<Recurrent>()) {
      const int input = node->as<Recurrent>() ? int{Recurrent::kWeights} : int{kWeights};
      trained.insert(under_views(node->input(input)).node);
    } else if (node->as<Gather>()) {
      trained.insert(under_views(node->input(0)).node);
    }
  }
  double bytes = 0;
  for (const Node* node : nodes) {
    if (!node->as<Constant>() || trained.contains(node) || node->output().uses().empty()) continue;
    bytes += static_cast<double>(tensor_of(node->output())->bytes().size());
  }
  return bytes / sizeof(float);
}

}  // namespace

StoredTiles choose_stored_tiles(const Graph& graph, bool sparingly) {
  std::vector<std::vector<Candidate>> by_weights;
  std::unordered_map<Value, size_t, ValueHash> places;
  const std::vector<Node*> nodes = graph.nested_nodes();
  double all_weights = 0;
  for (const Node* layer : nodes) {
    if (!layer->as<Conv>() && !layer->as<MatMul>()) continue;
    const Value weights = layer->input(kWeights);
    if (!is_static(weights.shape()) || !is_constant(weights)) continue;
    const auto [place, is_new] = places.emplace(weights, by_weights.size());
    if (is_new) {
      by_weights.emplace_back();
      all_weights += static_cast<double>(element_count(weights.shape()).value());
    }
    if (fits_winograd(*layer)) consider(*layer, by_weights[place->second]);
  }
  double budget = kBudget * all_weights;
  if (sparingly) budget = std::min(budget, std::max(kSpareBudget * all_weights, kFewFloats));
  budget -= other_constants(nodes);

  // Equal ones keep their order.
  std::multimap<double, const Candidate*, std::greater<>> ranked;
  for (const auto& candidates : by_weights) {
    for (const Candidate& each : candidates) ranked.emplace(each.gain / each.floats, &each);
  }
  StoredTiles tiles;
  for (const auto& [worth, candidate] : ranked) {
    if (candidate->floats > budget) continue;
    budget -= candidate->floats;
    for (const Node* layer : candidate->layers) tiles.emplace(layer, candidate->tile);
  }
  return tiles;
}

}  // namespace nnplay::converter
