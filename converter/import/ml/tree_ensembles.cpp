// The tree ensembles of ai.onnx.ml: their attributes as a Forest, and its sums as their results.
#include <algorithm>
#include <cmath>
#include <map>

#include "converter/import/ml/forest.h"
#include "converter/import/ml/scores.h"

namespace nnplay::converter {
namespace {

/// A list that has an entry for each of `count` nodes or weights.
template <class List>
List of_length(size_t count, std::string_view name, List list) {
  if (list.size() != count) invalid("{} has {} entries, and needs {}", name, list.size(), count);
  return list;
}

std::vector<int64_t> integers_for(const Call& call, const std::string& name, size_t count) {
  return of_length(count, name, call.integers(name));
}

/// Opset 3 lets a tensor, which may be float64, stand in for each list of floats.
std::vector<double> reals_or_tensor(const Call& call, const std::string& name) {
  const std::vector<double> reals = call.reals(name);
  const std::vector<double> from_tensor = tensor_numbers(call, name + "_as_tensor");
  return from_tensor.empty() ? reals : from_tensor;
}

/// Nodes with what all the opsets spell alike.
std::vector<ForestNode> nodes_with_features(const Call& call) {
  call.ignore({"nodes_hitrates", "nodes_hitrates_as_tensor"});
  const std::vector<int64_t> features = call.integers("nodes_featureids");
  std::vector<int64_t> missing = call.integers("nodes_missing_value_tracks_true");
  missing.resize(features.size());
  std::vector<ForestNode> nodes(features.size());
  for (size_t i = 0; i < nodes.size(); ++i) {
    nodes[i].feature = features[i];
    nodes[i].missing_passes = missing[i] != 0;
  }
  return nodes;
}

ForestNode::Mode mode_named(const std::string& name) {
  constexpr std::string_view kNames[] = {"BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE",    "BRANCH_GT",
                                         "BRANCH_EQ",  "BRANCH_NEQ", "BRANCH_MEMBER", "LEAF"};
  const auto* const found = std::ranges::find(kNames, name);
  if (found == std::end(kNames)) invalid("the node mode \"{}\" is unknown", name);
  return static_cast<ForestNode::Mode>(found - kNames);
}

/// The trees of opsets 1 and 3, whose nodes go by the numbers of their tree and their own. A tree's
/// first node is its root. `stem` begins the names of the lists of weights.
Forest numbered_forest(const Call& call, const std::string& stem, int64_t targets) {
  std::vector<ForestNode> nodes = nodes_with_features(call);
  const size_t count = nodes.size();
  const std::vector<int64_t> trees = integers_for(call, "nodes_treeids", count);
  const std::vector<int64_t> numbers = integers_for(call, "nodes_nodeids", count);
  std::map<int64_t, std::unordered_map<int64_t, int64_t>> positions;
  std::vector<int64_t> roots;
  for (int64_t i = 0; i < std::ssize(nodes); ++i) {
    auto& tree = positions[trees[i]];
    if (tree.empty()) roots.push_back(i);
    if (!tree.emplace(numbers[i], i).second) {
      invalid("tree {} has two nodes numbered {}", trees[i], numbers[i]);
    }
  }
  const auto position_of = [&](int64_t tree, int64_t number) {
    const auto found = positions[tree].find(number);
    if (found == positions[tree].end()) invalid("tree {} has no node {}", tree, number);
    return found->second;
  };

  const auto modes = of_length(count, "nodes_modes", call.texts("nodes_modes"));
  const auto thresholds = of_length(count, "nodes_values", reals_or_tensor(call, "nodes_values"));
  const std::vector<int64_t> passed = integers_for(call, "nodes_truenodeids", count);
  const std::vector<int64_t> failed = integers_for(call, "nodes_falsenodeids", count);
  for (size_t i = 0; i < count; ++i) {
    nodes[i].mode = mode_named(modes[i]);
    if (nodes[i].mode == ForestNode::kLeaf) continue;
    nodes[i].numbers = {thresholds[i]};
    nodes[i].passed = position_of(trees[i], passed[i]);
    nodes[i].failed = position_of(trees[i], failed[i]);
  }

  const std::vector<double> weights = reals_or_tensor(call, stem + "_weights");
  const std::vector<int64_t> of_tree = integers_for(call, stem + "_treeids", weights.size());
  const std::vector<int64_t> of_node = integers_for(call, stem + "_nodeids", weights.size());
  const std::vector<int64_t> of_target = integers_for(call, stem + "_ids", weights.size());
  for (size_t i = 0; i < weights.size(); ++i) {
    ForestNode& node = nodes[position_of(of_tree[i], of_node[i])];
    // For a regressor's only target, ONNX Runtime reads one weight. skl2onnx relies on that.
    const bool is_full = stem == "target" && targets == 1 && !node.weights.empty();
    if (node.mode == ForestNode::kLeaf && !is_full)
      node.weights.push_back({of_target[i], weights[i]});
  }
  return {std::move(nodes), roots, targets};
}

/// The trees of opset 5, whose branches and leaves go by their positions in lists of their own.
Forest listed_forest(const Call& call) {
  std::vector<ForestNode> nodes = nodes_with_features(call);
  const size_t branches = nodes.size();
  const auto modes = of_length(branches, "nodes_modes", tensor_numbers(call, "nodes_modes"));
  const auto splits = of_length(branches, "nodes_splits", tensor_numbers(call, "nodes_splits"));
  const std::vector<double> members = tensor_numbers(call, "membership_values");
  auto next_member = members.begin();
  for (size_t i = 0; i < branches; ++i) {
    if (!(modes[i] >= 0 && modes[i] < static_cast<double>(ForestNode::kLeaf))) {
      invalid("the node mode {} is unknown", modes[i]);
    }
    nodes[i].mode = static_cast<ForestNode::Mode>(static_cast<int>(modes[i]));
    nodes[i].numbers = {splits[i]};
    if (nodes[i].mode != ForestNode::kMember) continue;
    if (next_member == members.end()) invalid("membership_values has too few sets");
    const auto end =
        std::find_if(next_member, members.end(), [](double x) { return std::isnan(x); });
    nodes[i].numbers.assign(next_member, end);
    next_member = end == members.end() ? end : end + 1;
  }

  const std::vector<double> weights = tensor_numbers(call, "leaf_weights");
  const std::vector<int64_t> targets = integers_for(call, "leaf_targetids", weights.size());
  for (size_t i = 0; i < weights.size(); ++i)
    nodes.push_back({.weights = {{targets[i], weights[i]}}});
  const auto position_of = [&](int64_t number, bool is_leaf) {
    if (number < 0 || static_cast<size_t>(number) >= (is_leaf ? weights.size() : branches)) {
      invalid("it has no {} {}", is_leaf ? "leaf" : "node", number);
    }
    return number + static_cast<int64_t>(is_leaf ? branches : 0);
  };
  for (const auto& [stem, child] : {std::pair("nodes_true", &ForestNode::passed),
                                    std::pair("nodes_false", &ForestNode::failed)}) {
    const auto numbers = integers_for(call, std::string(stem) + "nodeids", branches);
    const auto are_leaves = integers_for(call, std::string(stem) + "leafs", branches);
    for (size_t i = 0; i < branches; ++i)
      nodes[i].*child = position_of(numbers[i], are_leaves[i] != 0);
  }
  std::vector<int64_t> roots = call.integers("tree_roots");
  for (int64_t& root : roots) root = position_of(root, false);
  return {std::move(nodes), roots, call.integer("n_targets")};
}

/// Numbered as in TreeEnsemble.
enum class Aggregate : uint8_t { Average, Sum, Min, Max };

Value aggregated(const Call& call, const Forest& forest, Aggregate aggregate) {
  using enum Forest::Combine;
  const Value y = forest.apply(as_rows(call.input(0)), aggregate == Aggregate::Min   ? Min
                                                       : aggregate == Aggregate::Max ? Max
                                                                                     : Sum);
  return aggregate == Aggregate::Average ? y / Dim(forest.tree_count()) : y;
}

/// An attribute that numbers a value of an enumeration, up to `last`.
template <class Enum>
Enum numbered_choice(const Call& call, std::string_view name, Enum fallback, Enum last) {
  const int64_t number = call.integer(name, static_cast<int64_t>(fallback));
  if (number < 0 || number > static_cast<int64_t>(last)) invalid("{} {} is unknown", name, number);
  return static_cast<Enum>(number);
}

Results tree_ensemble(const Call& call) {
  const auto aggregate =
      numbered_choice(call, "aggregate_function", Aggregate::Sum, Aggregate::Max);
  return {transformed(
      aggregated(call, listed_forest(call), aggregate),
      numbered_choice(call, "post_transform", PostTransform::None, PostTransform::Probit))};
}

/// Targets past the last base value get 0.
Value plus_bases(Value scores, const std::vector<double>& bases) {
  if (bases.empty()) return scores;
  const int64_t targets = scores.extent(1).value();
  if (std::ssize(bases) > targets) invalid("it has more base values than its {} targets", targets);
  return scores + pad(vector_like(scores, bases), 0, 0, targets - std::ssize(bases),
                      scalar_like(scores, 0.0));
}

Results tree_ensemble_regressor(const Call& call) {
  using enum Aggregate;
  const Aggregate aggregate = std::array{
      Sum, Average, Min, Max}[call.choice("aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"})];
  const Forest forest = numbered_forest(call, "target", call.integer("n_targets"));
  const Value y =
      plus_bases(aggregated(call, forest, aggregate), reals_or_tensor(call, "base_values"));
  return {converted(transformed(y, post_transform_of(call)), ElementType::F32)};
}

/// Two classes, of which the leaves weigh only one. Under either number, its score speaks for the
/// second class, and is taken for a probability if no weight is negative.
Results classify_by_one_score(const Call& call, const ClassLabels& labels, int64_t weighed) {
  const std::vector<double> bases = reals_or_tensor(call, "base_values");
  if (bases.size() > 2) invalid("it has more base values than its 2 classes");
  const Forest forest = numbered_forest(call, "class", weighed + 1);
  Value score = slice(aggregated(call, forest, Aggregate::Sum), 1, weighed, 1);
  if (std::ssize(bases) > weighed) score = score + bases[weighed];
  const bool is_probability = std::ranges::min(reals_or_tensor(call, "class_weights")) >= 0;
  const PostTransform transform = post_transform_of(call);
  const Value scores =
      weighed == 0 && bases.size() < 2
          ? scores_of_both(score, transform, is_probability)
          : transformed(pad(score, 1, weighed, 1 - weighed, scalar_like(score, 0.0)), transform);
  return {labels.of(class_by(less(is_probability ? 0.5 : 0.0, score))),
          converted(scores, ElementType::F32)};
}

Results tree_ensemble_classifier(const Call& call) {
  const ClassLabels labels(call, "classlabels_int64s");
  const std::vector<int64_t> classes = call.integers("class_ids");
  for (const int64_t only : {0, 1}) {
    const bool has_one_score = labels.count() == 2 && !classes.empty() &&
                               std::ranges::count(classes, only) == std::ssize(classes);
    if (has_one_score) return classify_by_one_score(call, labels, only);
  }
  const Forest forest = numbered_forest(call, "class", labels.count());
  const std::vector<double> bases = reals_or_tensor(call, "base_values");
  const Value scores = plus_bases(aggregated(call, forest, Aggregate::Sum), bases);
  Value candidates = scores;
  if (std::ssize(bases) < labels.count() && !forest.weighs_every_target()) {
    // A class that has neither a base value nor a weight cannot win, even over negative scores.
    const Value counts = plus_bases(forest.apply(as_rows(call.input(0)), Forest::Combine::Count),
                                    std::vector<double>(bases.size(), 1));
    candidates = select(less(0.0, counts), scores, lowest_like(scores));
  }
  return {labels.of(reduce(ReduceOp::ArgMax, candidates, {1}, false)),
          converted(transformed(scores, post_transform_of(call)), ElementType::F32)};
}

constexpr Operator kTreeRows[] = {
    {"TreeEnsemble", tree_ensemble},
    {"TreeEnsembleClassifier", tree_ensemble_classifier},
    {"TreeEnsembleRegressor", tree_ensemble_regressor},
};

}  // namespace

extern const Family kTreeOperators = {"ai.onnx.ml: tree ensembles", kTreeRows, kMlDomain};

}  // namespace nnplay::converter
