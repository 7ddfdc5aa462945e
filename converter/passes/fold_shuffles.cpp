// Lets convolutions read shuffled channels from where they were made, by reordering their weights.
//
//   conv(slice(shuffle(concat(a, b))), w)   =>   conv(concat(slice(a), slice(b)), w reordered)
//
// A shuffle is reshape, transpose, reshape on the channels. It goes if all that it leads to,
// through more shuffles, slices and concatenations of channels and through depthwise convolutions,
// are convolutions of one group. Their weights must be constant and their own. So a channel that
// passes through several units of a ShuffleNet is copied once at most, instead of twice in each.
#include <algorithm>
#include <map>
#include <numeric>
#include <tuple>

#include "converter/passes/rewriting/rewrite.h"

namespace nnplay::converter {
namespace {

/// Lists of channels are spelled out, so a file must not be able to ask for endless ones.
constexpr int64_t kMostChannels = 1 << 16;
/// A Concat is looked at once for each of its parts, which for thousands would be quadratic.
constexpr size_t kMostParts = 16;

bool has_known_channels(Value value) {
  return value.rank() > 2 && value.extent(1).is_constant() && value.extent(1).value() > 0 &&
         value.extent(1).value() <= kMostChannels;
}

/// Whether `split` is `whole` with its channels as two axes.
bool splits_channels(Value whole, Value split) {
  return has_known_channels(whole) && split.rank() == whole.rank() + 1 &&
         split.extent(0) == whole.extent(0) && split.extent(1).is_constant() &&
         split.extent(1) * split.extent(2) == whole.extent(1) &&
         part_of(split.shape(), 3, split.rank()) == part_of(whole.shape(), 2, whole.rank());
}

/// The result of the shuffle that `node` begins, if it does.
Value shuffle_from(const Node& node) {
  if (!node.as<Reshape>() || !has_one_use(node.output())) return {};
  const Node& swap = *node.output().uses()[0].node;
  if (!swap.as<Transpose>() || !has_one_use(swap.output())) return {};
  const Node& merge = *swap.output().uses()[0].node;
  if (!merge.as<Reshape>() || !splits_channels(node.input(0), node.output()) ||
      merge.output().type() != node.input(0).type()) {
    return {};
  }
  std::vector<int> permutation(node.output().rank());
  std::iota(permutation.begin(), permutation.end(), 0);
  std::swap(permutation[1], permutation[2]);
  return swap.as<Transpose>()->permutation == permutation ? merge.output() : Value{};
}

/// What a node makes of its input's channels, if it keeps them apart.
Value rearranged_by(const Node& node) {
  const auto* part = node.as<Slice>();
  const auto* whole = node.as<Concat>();
  const bool keeps_apart =
      (part != nullptr && part->axis == 1 && part->step == 1 && part->start.is_constant()) ||
      (whole != nullptr && whole->axis == 1 && node.inputs().size() <= kMostParts &&
       std::ranges::all_of(node.inputs(), [](Value x) { return has_known_channels(x); })) ||
      (at_full_precision<Conv>(node) && is_depthwise(node) && !node.input(kResidual) &&
       is_own_constant(node.input(kWeights)) &&
       (!node.input(kBias) || is_constant(node.input(kBias))));
  if (!keeps_apart) return shuffle_from(node);
  return has_known_channels(node.output()) ? node.output() : Value{};
}

/// The values whose channels may lie in any order.
ValueSet find_free_values(const std::vector<Node*>& nodes) {
  ValueSet free;
  const auto takes_any_order = [&](const Use& use) {
    const Node& node = *use.node;
    const auto* conv = at_full_precision<Conv>(node);
    if (conv != nullptr && use.input != kX) return false;
    if (conv != nullptr && conv->groups == 1) return is_own_constant(node.input(kWeights));
    return free.contains(rearranged_by(node));
  };
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if ((*node)->output_count() != 1) continue;
    const Value value = (*node)->output();
    if (std::ranges::all_of(value.uses(), takes_any_order)) free.insert(value);
  }
  return free;
}

/// Follows channels from the values that really hold them, the sources.
class ShuffleFolder {
 public:
  explicit ShuffleFolder(Graph& graph) : graph_(graph), free_(find_free_values(graph.nodes())) {}

  int64_t run() {
    for (Node* node : graph_.nodes()) {
      if (node->is_removed()) continue;
      graph_.cursor = {node, node->origins};
      visit(*node);
    }
    graph_.cursor = {&graph_.sink(), {}};
    for (Node* node : replaced_) graph_.prune(*node);
    return shuffles_;
  }

 private:
  /// The number of a source, and a channel of it.
  using Channel = std::pair<int, int64_t>;
  using Channels = std::vector<Channel>;

  void visit(Node& node) {
    if (const Value shuffled = shuffle_from(node); free_.contains(shuffled)) {
      const Value x = node.input(0);
      const bool in_parts = x.made_by<Concat>() && !followed_.contains(x) && rearranged_by(*x.node);
      const Channels from = in_parts ? channels_of_parts(*x.node) : channels_of(x);
      const int64_t groups = node.output().extent(1).value();
      Channels& to = followed_[shuffled];
      for (int64_t i = 0; i < std::ssize(from); ++i) {
        to.push_back(from[i % groups * (std::ssize(from) / groups) + i / groups]);
      }
      ++shuffles_;
    } else if (std::ranges::none_of(node.inputs(),
                                    [&](Value x) { return followed_.contains(x); })) {
      return;
    } else if (const auto* part = node.as<Slice>()) {
      const auto first = followed_.at(node.input(0)).begin() + part->start.value();
      followed_[node.output()] = Channels(first, first + node.output().extent(1).value());
    } else if (node.as<Concat>()) {
      followed_[node.output()] = channels_of_parts(node);
    } else {
      reorder_conv(node);
    }
  }

  Channels channels_of(Value value) {
    if (const auto found = followed_.find(value); found != followed_.end()) return found->second;
    Channels channels(value.extent(1).value());
    for (int64_t i = 0; i < std::ssize(channels); ++i) channels[i] = {std::ssize(sources_), i};
    sources_.push_back(value);
    return channels;
  }

  Channels channels_of_parts(const Node& concat) {
    Channels all;
    for (const Value part : concat.inputs()) {
      std::ranges::copy(channels_of(part), std::back_inserter(all));
    }
    return all;
  }

  void reorder_conv(Node& node) {
    const Channels channels = followed_.at(node.input(kX));
    // The newest source first, and each one's channels in their own order.
    std::vector<int64_t> order(channels.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](int64_t i) {
      return std::tuple(-channels[i].first, channels[i].second, i);
    });
    Channels sorted;
    for (const int64_t i : order) sorted.push_back(channels[i]);

    const bool depthwise = is_depthwise(node);
    const Value indices = constant(graph_, Tensor::of_integers(order));
    std::vector<Value> inputs = node.inputs();
    inputs[kX] = gathered(sorted);
    inputs[kWeights] = take(inputs[kWeights], indices, depthwise ? 0 : 1);
    if (depthwise && node.input(kBias)) inputs[kBias] = take(inputs[kBias], indices, 0);
    const Value y = add_primitive(node.op(), inputs, node.output().type());
    y.node->backend = node.backend;
    replaced_.push_back(indices.node);
    replaced_.push_back(&node);
    if (!depthwise) {
      graph_.replace_uses(node.output(), y);
      return;
    }
    const Channels made = channels_of(y);
    Channels& followed = followed_[node.output()] = made;
    for (size_t i = 0; i < order.size(); ++i) followed[order[i]] = made[i];
  }

  /// An image of these channels.
  Value gathered(const Channels& channels) {
    Value& image = images_[channels];
    if (image) return image;
    std::vector<Value> pieces;
    int64_t unwanted = 0;
    for (size_t begin = 0, end = 0; begin < channels.size(); begin = end) {
      const auto [source, first] = channels[begin];
      int64_t count = 0;
      for (; end < channels.size() && channels[end] == Channel(source, first + count); ++end)
        ++count;
      // A whole source can be made in its place, so to take more of it copies less.
      const Value whole = sources_[source];
      if (begin == 0 && whole.extent(1) == first + count && at_full_precision<Conv>(*whole.node) &&
          placed_.insert(whole).second) {
        unwanted = first;
        pieces.push_back(whole);
      } else {
        pieces.push_back(slice(whole, 1, first, count));
      }
    }
    return image = slice(concat(pieces, 1), 1, unwanted, std::ssize(channels));
  }

  Graph& graph_;
  ValueSet free_;
  std::vector<Value> sources_;
  /// The values that will not be made.
  ValueMap<Channels> followed_;
  std::map<Channels, Value> images_;
  ValueSet placed_;
  std::vector<Node*> replaced_;
  int64_t shuffles_ = 0;
};

}  // namespace

int64_t fold_shuffles(Graph& graph) { return ShuffleFolder(graph).run(); }

}  // namespace nnplay::converter
