// The step has one test: whether a feature's key is above a threshold. Each of ONNX's tests cuts
// the number line into stretches that pass and fail by turns, and becomes a binary search among its
// cuts. Most have just one. A NaN gets the key at whichever end of the line leads where it should.
#include "converter/import/ml/forest.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <map>
#include <span>

#include "converter/base/budget.h"
#include "converter/ir/graph/selection_primitives.h"
#include "schema/trees.h"

namespace nnplay::converter {
namespace {

using Combine = Forest::Combine;

/// The step numbers its nodes, features and targets in 32 bits.
constexpr int64_t kMostItems = INT32_MAX;

struct Stretches {
  /// Rising. Each is the last number of its stretch.
  std::vector<double> cuts;
  bool first_passes = false;

  bool passes(size_t stretch) const { return first_passes == (stretch % 2 == 0); }
};

Stretches stretches_of(const ForestNode& node) {
  using enum ForestNode::Mode;
  std::vector<double> numbers = node.numbers;
  std::erase_if(numbers, [](double number) { return std::isnan(number); });
  if (numbers.empty()) return {{}, node.mode == kNotEqual};
  std::ranges::sort(numbers);
  numbers.erase(std::unique(numbers.begin(), numbers.end()), numbers.end());

  Stretches line{{}, node.mode == kAtMost || node.mode == kBelow || node.mode == kNotEqual};
  const bool cuts_before = node.mode != kAtMost && node.mode != kAbove;
  const bool cuts_after = node.mode != kBelow && node.mode != kAtLeast;
  for (const double number : numbers) {
    if (cuts_before && number == -HUGE_VAL) {
      line.first_passes = !line.first_passes;  // nothing is before it
    } else if (cuts_before) {
      line.cuts.push_back(std::nextafter(number, -HUGE_VAL));
    }
    if (cuts_after) line.cuts.push_back(number);
  }
  return line;
}

/// Brings features and cuts into float32 without changing how any two compare. For features of
/// float64, each number is replaced by its rank: how many of all the cuts are below it.
class Narrowing {
 public:
  Narrowing(const std::vector<ForestNode>& nodes, ElementType features) {
    if (features != ElementType::F64) return;
    ranked_ = {HUGE_VAL};
    for (const ForestNode& node : nodes) {
      for (const double cut : stretches_of(node).cuts) ranked_.push_back(cut);
    }
    std::ranges::sort(ranked_);
    ranked_.erase(std::unique(ranked_.begin(), ranked_.end()), ranked_.end());
    if (ranked_.size() > size_t{1} << FLT_MANT_DIG) {
      refuse("it has more than 2^24 thresholds in float64; export it with float32 inputs");
    }
  }

  Value features(Value x) const {
    const Value narrow = cast(x, ElementType::F32);
    if (ranked_.empty()) return narrow;
    const Value cuts = constant(x.graph(), Tensor::of_reals(ranked_, ElementType::F64));
    return select(equal(x, x), cast(search_sorted(cuts, x), ElementType::F32), narrow);
  }

  /// The highest key that is not past the cut.
  uint32_t key_of(double cut) const {
    if (!ranked_.empty()) {
      cut = static_cast<double>(std::ranges::lower_bound(ranked_, cut) - ranked_.begin());
    }
    auto below =
        static_cast<float>(std::isinf(cut) ? cut : std::clamp<double>(cut, -FLT_MAX, FLT_MAX));
    if (below > cut) below = std::nextafter(below, -HUGE_VALF);
    return nnp_tree_key(below == 0 ? 0.0F : below, 0);
  }

 private:
  std::vector<double> ranked_;
};

/// Collects the step's nodes from the leaves up, and then lays them out from the roots down.
class TreeLayout {
 public:
  TreeLayout(const Narrowing& narrowing, Combine combine, int64_t width, int64_t targets)
      : narrowing_(narrowing), combine_(combine) {
    table_.width = static_cast<uint32_t>(width);
    table_.targets = static_cast<uint32_t>(targets);
    table_.maximum = combine == Combine::Min || combine == Combine::Max;
  }

  /// A leaf or a branch that has no place yet.
  using Draft = size_t;

  Draft add_leaf(const ForestNode& node, int64_t first_target) {
    std::vector<double> row(table_.width, table_.maximum ? -HUGE_VAL : 0);
    for (const auto& [target, value] : node.weights) {
      double& cell = row[target - first_target];
      cell = combine_ == Combine::Sum ? cell + value
             : combine_ == Combine::Count
                 ? 1
                 : std::max(cell, combine_ == Combine::Min ? -value : value);
    }
    // Most leaves of a forest of classifiers are alike, so they share their rows.
    const std::string bits(reinterpret_cast<const char*>(row.data()), row.size() * sizeof(double));
    const auto [entry, is_new] = rows_.try_emplace(bits, table_.leaves);
    if (is_new) {
      ++table_.leaves;
      values_.insert(values_.end(), row.begin(), row.end());
    }
    return add({.threshold = entry->second});
  }

  Draft add_branch(const ForestNode& node, Draft passed, Draft failed) {
    const Stretches line = stretches_of(node);
    std::vector<uint32_t> thresholds;
    std::vector<Draft> ends;
    thresholds.reserve(line.cuts.size());
    for (const double cut : line.cuts) thresholds.push_back(narrowing_.key_of(cut));
    const bool missing_passes = node.missing_passes || node.mode == ForestNode::kNotEqual;
    const bool missing_is_low = missing_passes == line.first_passes;
    if (!missing_is_low && missing_passes != line.passes(thresholds.size())) {
      thresholds.push_back(UINT32_MAX - 1);  // a stretch for NaN alone
    }
    for (size_t i = 0; i <= thresholds.size(); ++i)
      ends.push_back(line.passes(i) ? passed : failed);
    return search(column_of(node.feature, missing_is_low ? 0 : UINT32_MAX), thresholds, ends);
  }

  void add_root(Draft root, int64_t first_target) {
    roots_.push_back(root);
    table_.first_targets.push_back(static_cast<uint32_t>(first_target));
  }

  const std::vector<double>& values() const { return values_; }

  /// The roots come first, and then each branch's pair of children, last drafted first. So a node
  /// comes before all that it leads to, and a subtree lies together.
  schema::TreesT finish() {
    std::vector<Draft> order = roots_;
    std::vector<uint32_t> children(drafts_.size());
    for (Draft i = drafts_.size(); i-- > 0;) {
      if (drafts_[i].column == 0) continue;
      children[i] = static_cast<uint32_t>(order.size());
      order.insert(order.end(), {drafts_[i].low, drafts_[i].high});
    }
    if (std::ssize(order) > kMostItems / int64_t{sizeof(schema::TreeNode)}) {
      refuse("its {} nodes take more than a file's 2 GiB of program; prune the trees",
             order.size());
    }
    for (const Draft i : order) {
      const auto own = static_cast<uint32_t>(table_.nodes.size());
      table_.nodes.emplace_back(drafts_[i].column, drafts_[i].threshold,
                                drafts_[i].column == 0 ? own : children[i]);
    }
    return std::move(table_);
  }

 private:
  struct Drafted {
    uint32_t column = 0;
    uint32_t threshold = 0;
    Draft low = 0;
    Draft high = 0;
  };

  Draft add(const Drafted& node) {
    drafts_.push_back(node);
    check_constant_size(std::ssize(drafts_), sizeof(Drafted), 0);
    check_constant_size(std::ssize(values_), sizeof(double), 0);
    return drafts_.size() - 1;
  }

  uint32_t column_of(int64_t feature, uint32_t missing_key) {
    const auto [entry, is_new] = columns_.try_emplace({feature, missing_key}, columns_.size() + 1);
    if (is_new) table_.columns.emplace_back(feature, missing_key);
    table_.features = std::max(table_.features, static_cast<uint32_t>(feature + 1));
    return entry->second;
  }

  /// Leads to the end that lies between the two thresholds around the column's key.
  Draft search(uint32_t column, std::span<const uint32_t> thresholds, std::span<const Draft> ends) {
    if (thresholds.empty()) return ends[0];
    const size_t middle = thresholds.size() / 2;
    const Draft low = search(column, thresholds.first(middle), ends.first(middle + 1));
    const Draft high = search(column, thresholds.subspan(middle + 1), ends.subspan(middle + 1));
    return add({column, thresholds[middle], low, high});
  }

  const Narrowing& narrowing_;
  Combine combine_;
  schema::TreesT table_;
  std::vector<Drafted> drafts_;
  std::vector<Draft> roots_;
  std::map<std::pair<int64_t, uint32_t>, uint32_t> columns_;
  std::unordered_map<std::string, uint32_t> rows_;
  std::vector<double> values_;
};

void check_forest_node(const ForestNode& node, int64_t targets) {
  if (node.mode != ForestNode::kLeaf && (node.feature < 0 || node.feature >= kMostItems)) {
    invalid("a tree tests feature {}, which does not exist", node.feature);
  }
  for (const auto& [target, value] : node.weights) {
    if (target < 0 || target >= targets) {
      invalid("a leaf has a weight for target {}, but there are {}", target, targets);
    }
  }
}

}  // namespace

Forest::Forest(std::vector<ForestNode> nodes, const std::vector<int64_t>& roots, int64_t targets)
    : nodes_(std::move(nodes)), targets_(targets) {
  if (targets < 1 || targets > kMostItems) invalid("it cannot have {} targets", targets);
  if (roots.empty()) invalid("it has no trees");
  // The last tree that has entered each node, and that has left it. A tree can be too deep to
  // recur.
  std::vector<const Tree*> entered(nodes_.size());
  std::vector<const Tree*> left(nodes_.size());
  trees_.reserve(roots.size());
  int64_t visits = 0;
  for (const int64_t root : roots) {
    Tree& tree = trees_.emplace_back();
    std::vector<int64_t> path;
    const auto enter = [&](int64_t at) {
      if (at < 0 || at >= std::ssize(nodes_)) invalid("a tree leads to a node that does not exist");
      if (left[at] == &tree) return false;
      if (entered[at] == &tree) invalid("a tree has a cycle: one of its nodes leads to itself");
      check_forest_node(nodes_[at], targets);
      entered[at] = &tree;
      path.push_back(at);
      return true;
    };
    for (enter(root); !path.empty();) {
      const ForestNode& node = nodes_[path.back()];
      if (node.mode != ForestNode::kLeaf && (enter(node.passed) || enter(node.failed))) continue;
      left[path.back()] = &tree;
      tree.push_back(path.back());
      path.pop_back();
    }
    // Trees that share nodes get copies of them.
    check_constant_size(visits += std::ssize(tree), sizeof(ForestNode), std::ssize(nodes_));
  }
}

bool Forest::weighs_every_target() const {
  std::unordered_set<int64_t> weighed;
  for (const Tree& tree : trees_) {
    // For each target: how many leaves have had it, from the first on without a gap.
    std::unordered_map<int64_t, int64_t> streaks;
    int64_t leaves = 0;
    for (const int64_t at : tree) {
      if (nodes_[at].mode != ForestNode::kLeaf) continue;
      for (const auto& [target, value] : nodes_[at].weights) {
        if (streaks[target] == leaves) ++streaks[target];
      }
      ++leaves;
    }
    for (const auto& [target, streak] : streaks) {
      if (streak == leaves) weighed.insert(target);
    }
  }
  return std::ssize(weighed) == targets_;
}

Value Forest::apply(Value x, Combine combine) const {
  // A boosted tree serves one class, so a leaf holds only as many targets as any one tree spans.
  std::vector<int64_t> first_targets;
  int64_t width = 1;
  for (const Tree& tree : trees_) {
    int64_t first = targets_;
    int64_t end = 0;
    for (const int64_t at : tree) {
      for (const auto& [target, value] : nodes_[at].weights) {
        first = std::min(first, target);
        end = std::max(end, target + 1);
      }
    }
    first_targets.push_back(first);
    width = std::max(width, end - first);
  }
  check_constant_size(width, sizeof(double), 0);

  const Narrowing narrowing(nodes_, x.element());
  TreeLayout layout(narrowing, combine, width, targets_);
  std::vector<TreeLayout::Draft> drafts(nodes_.size());
  for (size_t i = 0; i < trees_.size(); ++i) {
    const int64_t first_target = std::min(first_targets[i], targets_ - width);
    for (const int64_t at : trees_[i]) {
      const ForestNode& node = nodes_[at];
      drafts[at] = node.mode == ForestNode::kLeaf
                       ? layout.add_leaf(node, first_target)
                       : layout.add_branch(node, drafts[node.passed], drafts[node.failed]);
    }
    layout.add_root(drafts[trees_[i].back()], first_target);
  }
  const auto table = std::make_shared<const schema::TreesT>(layout.finish());

  const Dim features = int64_t{table->features};
  require(x.graph(), less_equal(features, x.extent(1)),
          "the trees test {} features, but a row has {}", {features, x.extent(1)});
  const ElementType type = x.element() == ElementType::F64 ? ElementType::F64 : ElementType::F32;
  const Tensor values = Tensor::of_reals(layout.values(), type).reshaped({table->leaves, width});
  const Value rows = narrowing.features(slice(x, 1, 0, features));
  const Value y = add_primitive(Trees{table}, {rows, constant(x.graph(), values)},
                                {type, {x.extent(0), targets_}});
  if (!table->maximum) return y;
  return select(equal(y, lowest_like(y)), scalar_like(y, 0.0), combine == Combine::Min ? -y : y);
}

}  // namespace nnplay::converter
