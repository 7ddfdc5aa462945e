// The Trees step: ensembles of decision trees.
//
// A walk down a tree is a chain of dependent loads, whose turns no predictor can guess. So the
// turns are arithmetic, and sixteen walks advance together to hide each other's latency: sixteen
// rows in one tree, or, for the rows that are left over, one row in sixteen trees.
#include "src/steps/index/trees.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "schema/fields.h"
#include "schema/trees.h"
#include "src/base/message.h"
#include "src/steps/contract.h"
#include "src/steps/loops.h"

namespace nnplay::player {
namespace {

using schema::TreeNode;

/// A step takes about 15 cycles, and a core can start one in each. Some walks spill from x86's
/// registers, which costs less than to wait.
constexpr int kWalks = 16;
/// Between two looks at which walks have arrived.
constexpr int kStepsBetweenLooks = 2;
/// The walks whose leaves are found before any is added up.
constexpr int64_t kMostAtOnce = 256;
/// The keys of the rows that go through a tree together should stay in the second-level cache.
constexpr int64_t kMostKeyBytes = 256 << 10;
/// With no more than these, a sum in memory would wait for its own last store.
constexpr int64_t kFewTargets = 4;
constexpr double kNsPerStep = 0.6;
/// About a microsecond, which is what it takes to hand a row's keys to another core and back.
constexpr int64_t kFewestStepsPerTask = 2000;
/// Between two looks at whether the run is to stop.
constexpr int64_t kTreesBetweenLooks = 64;

/// Moves the walks on from the nodes in `at`. The keys are [columns, kRows]. A walk that has
/// arrived at a leaf stays there, since column 0 has only zeros.
template <int kRows>
[[gnu::noinline]] void advance(const TreeNode* nodes, const uint32_t* keys, uint32_t* at,
                               int steps) {
  uint32_t now[kWalks];
#pragma GCC unroll 16
  for (int i = 0; i < kWalks; ++i) now[i] = at[i];
  do {
#pragma GCC unroll 16
    for (int i = 0; i < kWalks; ++i) {
      const TreeNode& node = nodes[now[i]];
      const uint32_t key = keys[size_t{node.column()} * kRows + i % kRows];
      now[i] = node.next() + uint32_t{key > node.threshold()};
    }
  } while (--steps > 0);
#pragma GCC unroll 16
  for (int i = 0; i < kWalks; ++i) at[i] = now[i];
}

/// Leaves that have been reached: those of many rows in one tree, or of one row in many trees.
struct Reached {
  const uint32_t* leaves;
  int64_t count;
  const uint32_t* first_targets;
  int64_t tree_step;
  /// Where the first row begins in y, and the step to the next leaf's.
  int64_t y_offset;
  int64_t y_step;
};

class TreesStep final : public Step {
 public:
  [[gnu::cold]] explicit TreesStep(const schema::Trees& operation)
      : operation_(operation),
        columns_(span_of<schema::TreeColumn>(operation.columns())),
        nodes_(span_of<TreeNode>(operation.nodes()).data()),
        first_targets_(span_of<uint32_t>(operation.first_targets())),
        width_(operation.width()),
        targets_(operation.targets()),
        maximum_(operation.maximum()),
        first_steps_(
            std::bit_width(items(operation.nodes()).size() / std::max<size_t>(trees(), 1))) {}

  [[gnu::cold]] void bind(Binder& binder) override {
    using enum ElementType;
    x_ = binder.read(operands::kX);
    const Tensor values = binder.read(operands::trees::kValues);
    const Tensor y = binder.write(operands::kY);
    const int64_t rows = x_.extent[0];
    in_doubles_ = y.type == F64;
    const ElementType type = in_doubles_ ? F64 : F32;
    require(x_.is(F32, {rows, operation_.features()}) && y.is(type, {rows, targets_}) &&
                values.is(type, {operation_.leaves(), width_}) && values.dense() && y.contiguous(1),
            "trees turn x [n, features] and values [leaves, width] into y [n, targets]");
    values_ = values.address;
    y_ = y.address;
    y_stride_ = y.stride[0];

    const int64_t row_bytes = keys_per_row() * int64_t{sizeof(uint32_t)};
    rows_at_once_ =
        std::clamp<int64_t>(kMostKeyBytes / row_bytes, kWalks, kMostAtOnce) / kWalks * kWalks;
    binder.need_scratch(std::min(rows, rows_at_once_) * row_bytes +
                        trees() * int64_t{sizeof(uint32_t)});
    const int64_t groups = divide_up(rows, kWalks);
    const int64_t row_steps = trees() * first_steps_;
    const double row_ns = kNsPerStep * static_cast<double>(row_steps + keys_per_row() + targets_);
    split_ = Split(groups, kWalks * row_ns, binder.threads());
    const int64_t helpers = groups > 1 ? 1 : std::min<int64_t>(binder.threads(), trees());
    tree_split_.items = trees();
    tree_split_.tasks = std::max<int64_t>(std::min(row_steps / kFewestStepsPerTask, helpers), 1);
  }

  void run(const Frame& frame) override {
    frame.parallel_for(split_.tasks, [&](int64_t task, int thread) {
      int64_t row = split_.begin(task) * kWalks;
      const int64_t end = std::min(split_.end(task) * kWalks, x_.extent[0]);
      in_doubles_ ? start<double>(frame, row, end) : start<float>(frame, row, end);
      while (end - row >= kWalks) {
        const int64_t count = std::min(rows_at_once_, (end - row) / kWalks * kWalks);
        walk_rows(frame, thread, row, count);
        row += count;
      }
      for (; row < end; ++row) walk_row(frame, thread, row);
    });
  }

  [[gnu::cold]] std::string describe() const override { return formatted("{} trees", {trees()}); }

 private:
  template <class T, class Item>
  static std::span<const T> span_of(const flatbuffers::Vector<Item>* vector) {
    return {reinterpret_cast<const T*>(items(vector).Data()), items(vector).size()};
  }

  int64_t trees() const { return std::ssize(first_targets_); }
  int64_t keys_per_row() const { return 1 + std::ssize(columns_); }

  /// Writes the keys of `count` rows, as [columns, count].
  [[gnu::always_inline]] void make_keys(const Frame& frame, int64_t row, int count,
                                        uint32_t* keys) const {
    const float* const x = frame.at<float>(x_.address) + row * x_.stride[0];
    std::fill_n(keys, count, 0);
    for (const schema::TreeColumn column : columns_) {
      keys += count;
      const float* const feature = x + column.feature() * x_.stride[1];
      for (int i = 0; i < count; ++i) {
        keys[i] = nnp_tree_key(feature[i * x_.stride[0]], column.missing_key());
      }
    }
  }

  /// All the rows go through one tree before the next, which so stays in the cache.
  void walk_rows(const Frame& frame, int thread, int64_t row, int64_t count) const {
    auto* const keys = frame.scratch<uint32_t>(thread);
    for (int64_t i = 0; i < count; i += kWalks) {
      make_keys(frame, row + i, kWalks, keys + i * keys_per_row());
    }
    uint32_t leaves[kMostAtOnce];
    for (int64_t tree = 0; tree < trees(); ++tree) {
      if (tree % kTreesBetweenLooks == kTreesBetweenLooks - 1 && frame.stops(thread)) return;
      for (int64_t i = 0; i < count; i += kWalks) {
        uint32_t at[kWalks];
        std::fill_n(at, kWalks, static_cast<uint32_t>(tree));
        uint32_t branches = 1;
        for (int steps = first_steps_; branches != 0; steps = kStepsBetweenLooks) {
          advance<kWalks>(nodes_, keys + i * keys_per_row(), at, steps);
          branches = 0;
          for (int j = 0; j < kWalks; ++j) {
            branches |= nodes_[at[j]].column();
            leaves[i + j] = nodes_[at[j]].threshold();
          }
        }
      }
      add(frame, {leaves, count, &first_targets_[tree], 0, row * y_stride_, y_stride_});
    }
  }

  /// Threads may find a row's leaves, but one adds them all, and so in the same order.
  void walk_row(const Frame& frame, int thread, int64_t row) const {
    auto* const leaves = frame.scratch<uint32_t>(thread);
    uint32_t* const keys = leaves + trees();
    make_keys(frame, row, 1, keys);
    if (tree_split_.tasks == 1) {
      find_leaves(frame, thread, keys, 0, leaves);
    } else {
      frame.parallel_for(tree_split_.tasks, [&](int64_t task, int helper) {
        find_leaves(frame, helper, keys, task, leaves);
      });
    }
    if (!frame.stopped())
      add(frame, {leaves, trees(), first_targets_.data(), 1, row * y_stride_, 0});
  }

  /// Walks in different trees differ much in length, so those that have arrived leave the list.
  [[gnu::noinline]] void find_leaves(const Frame& frame, int thread, const uint32_t* keys,
                                     int64_t task, uint32_t* leaves) const {
    uint32_t at[kMostAtOnce];
    uint32_t tree_of[kMostAtOnce];
    const int64_t end = tree_split_.end(task);
    for (int64_t first = tree_split_.begin(task); first < end; first += kMostAtOnce) {
      if (first >= kMostAtOnce && frame.stops(thread)) return;
      int64_t walking = std::min(kMostAtOnce, end - first);
      // The walks that fill the last group repeat the last tree's, and nothing reads them.
      for (int64_t i = 0; i < divide_up(walking, kWalks) * kWalks; ++i) {
        at[i] = tree_of[i] = static_cast<uint32_t>(std::min(first + i, end - 1));
      }
      for (int steps = first_steps_; walking > 0; steps = 2 * kStepsBetweenLooks) {
        for (int64_t i = 0; i < walking; i += kWalks) advance<1>(nodes_, keys, at + i, steps);
        for (int64_t i = 0, before = std::exchange(walking, 0); i < before; ++i) {
          const TreeNode& node = nodes_[at[i]];
          leaves[tree_of[i]] = node.threshold();
          at[walking] = at[i];
          tree_of[walking] = tree_of[i];
          walking += int64_t{node.column() != 0};
        }
      }
    }
  }

  template <class T>
  void start(const Frame& frame, int64_t row, int64_t end) const {
    for (; row < end; ++row) {
      std::fill_n(frame.at<T>(y_) + row * y_stride_, targets_, maximum_ ? -T{INFINITY} : T{0});
    }
  }

  [[gnu::noinline]] void add(const Frame& frame, const Reached& reached) const {
    if (in_doubles_) return add<double>(frame, reached, width_, maximum_);
    if (!maximum_ && reached.tree_step != 0 && width_ == targets_ && width_ <= kFewTargets) {
      return add_in_registers(frame, reached);
    }
    // Boosted trees add one number each, which is worth a loop of its own.
    if (!maximum_ && width_ == 1) return add<float>(frame, reached, 1, false);
    add<float>(frame, reached, width_, maximum_);
  }

  /// For the leaves of one row, if they all have the same targets.
  void add_in_registers(const Frame& frame, const Reached& reached) const {
    float* const y = frame.at<float>(y_) + reached.y_offset;
    for (int64_t j = 0; j < width_; ++j) {
      const float* const values = frame.at<float>(values_) + j;
      float sum = y[j];
      for (int64_t i = 0; i < reached.count; ++i) sum += values[reached.leaves[i] * width_];
      y[j] = sum;
    }
  }

  template <class T>
  [[gnu::always_inline]] void add(const Frame& frame, const Reached& reached, int64_t width,
                                  bool maximum) const {
    const T* const values = frame.at<T>(values_);
    T* const y = frame.at<T>(y_) + reached.y_offset;
    for (int64_t i = 0; i < reached.count; ++i) {
      const T* const from = values + reached.leaves[i] * width;
      T* const to = y + i * reached.y_step + reached.first_targets[i * reached.tree_step];
      for (int64_t j = 0; j < width; ++j)
        to[j] = maximum ? std::max(to[j], from[j]) : to[j] + from[j];
    }
  }

  const schema::Trees& operation_;
  std::span<const schema::TreeColumn> columns_;
  const TreeNode* nodes_;
  std::span<const uint32_t> first_targets_;
  int64_t width_;
  int64_t targets_;
  bool maximum_;
  /// Before the first look: one more than the depth of a full tree of the mean size.
  int first_steps_;

  Tensor x_;
  Address values_;
  Address y_;
  int64_t y_stride_ = 0;
  bool in_doubles_ = false;
  int64_t rows_at_once_ = 0;
  /// Of groups of `kWalks` rows.
  Split split_;
  /// Of the trees, if there is only one such group.
  Split tree_split_;
};

}  // namespace

[[gnu::cold]] int64_t check_trees(const schema::Trees& trees) {
  const auto& columns = items(trees.columns());
  const auto& nodes = items(trees.nodes());
  const auto& first_targets = items(trees.first_targets());
  bool leads_on = true;
  bool exist = first_targets.size() <= nodes.size();
  for (const schema::TreeColumn* column : columns) exist &= column->feature() < trees.features();
  for (const uint64_t first : first_targets) exist &= first + trees.width() <= trees.targets();
  for (uint32_t i = 0; i < nodes.size(); ++i) {
    const TreeNode& node = *nodes[i];
    const bool is_leaf = node.column() == 0;
    leads_on &= is_leaf ? node.next() == i : node.next() > i;
    exist &= is_leaf ? node.threshold() < trees.leaves()
                     : node.column() <= columns.size() && node.next() < nodes.size() - 1;
  }
  require(leads_on, "a tree cannot lead back to a node");
  require(exist, "a tree's nodes, features, leaves and targets must exist");
  return int64_t{columns.size()} + nodes.size() + first_targets.size();
}

template <>
Contract<schema::Trees> contract() {
  return {construct<TreesStep>, no_enums, bounded_by_memory};
}

}  // namespace nnplay::player
