// Shares a layer's output channels out among tasks.
#pragma once

#include <algorithm>
#include <cstdint>

#include "schema/panels.h"
#include "src/steps/loops.h"

namespace nnplay::player {

/// Columns cut into tasks of whole panels. The widest tiles take two panels at once, so tasks have
/// whole pairs where that leaves the threads' shares even, and at least one pair if they can.
class ColumnSplit {
 public:
  ColumnSplit() = default;
  /// The last of the `panels` takes whatever columns are left. `ns` is the time for all of them.
  ColumnSplit(int64_t columns, int64_t panels, double ns, int threads,
              int64_t most_tasks = INT64_MAX)
      : columns_(columns) {
    const int64_t pairs = panels / 2;
    const bool paired = panels % (2 * int64_t{threads}) == 0 || pairs >= kManyPairs * threads;
    unit_ = paired ? 2 * NNP_PANEL_WIDTH : NNP_PANEL_WIDTH;
    units_ = paired ? pairs : panels;
    tasks_ = std::min({Split::among(threads, units_, ns / units_).tasks,
                       std::max<int64_t>(pairs / threads, 1) * threads, most_tasks});
  }

  int64_t tasks() const { return tasks_; }
  /// Longer and shorter tasks alternate, so that each thread's run of them is about as long.
  int64_t begin(int64_t task) const {
    return task == tasks_ ? columns_ : units_ * task / tasks_ * unit_;
  }
  int64_t end(int64_t task) const { return begin(task + 1); }

 private:
  /// With so many for each thread, one more does not show.
  static constexpr int64_t kManyPairs = 8;

  int64_t columns_ = 0;
  int64_t unit_ = 0;
  int64_t units_ = 0;
  int64_t tasks_ = 1;
};

}  // namespace nnplay::player
