// Where a stream has got to, which decides how many moments of each tensor a block gives.
//
// After a stride of 2, a block of 3 gives one moment or two, by turns. An unpadded window gives
// none until it is full. So the model keeps the count of the moments that it has been fed. That
// wraps, since past a warm-up only its remainder by the strides' period matters.
//
// The count is the extent of a state that has no elements. As a size it is known before the run,
// where a number in a tensor would have to be read, and would end a segment. A player that is
// prepared rehearses each value of such an extent.
#pragma once

#include "converter/ir/graph/graph.h"

namespace nnplay::converter {

/// The clock runs from 0 up to warm_up + period, and then goes back to warm_up.
struct Cycle {
  int64_t warm_up = 0;
  int64_t period = 1;

  /// Whether each block of this length leaves the clock at 0.
  bool stands_still(const Dim& block) const { return warm_up == 0 && exact_div(block, period); }
};

class Clock {
 public:
  /// Adds the state to `graph`, unless it would stand still.
  Clock(Graph& graph, const Dim& block, const Cycle& cycle);

  /// Of a tensor with this steady count: the moments that earlier runs made, less whole periods.
  Dim elapsed(const Dim& count);
  /// The moments that this run makes.
  Dim fresh(const Dim& count);

  /// What the counts that were asked about need. The answers are right only if it was given.
  const Cycle& needed() const { return needed_; }

 private:
  Dim made_by(const Dim& count, const Dim& n);

  Dim block_;
  Dim now_;
  Cycle needed_;
};

}  // namespace nnplay::converter
