// Bounds the work of a step that reads a broadcast: a tensor with a stride of zero.
//
// A broadcast takes no memory, however many elements it has. A step that sums over one could
// therefore take hours within any memory limit, and nothing can stop a step. So a kind whose result
// can be far smaller than what it reads treats a large broadcast as if it had to be stored.
#pragma once

#include "src/platform/budget.h"
#include "src/steps/step.h"

namespace nnplay::player {

/// Whether it has more elements than places in memory.
bool repeats_elements(const Tensor& x);

/// Throws NNP_OUT_OF_MEMORY if `x` is a broadcast that there would not be the memory to store.
void check_as_if_stored(const Tensor& x, Budget& budget);

/// For a sum of products along these axes. Memory bounds its terms unless both factors repeat.
void check_factors(const Tensor& a, int a_axis, const Tensor& b, int b_axis, Budget& budget);

/// The `check_broadcasts` of a kind that goes through all of x, whatever the size of its result.
inline void x_as_if_stored(const Binder& binder, Budget& budget) {
  check_as_if_stored(binder.read(operands::kX), budget);
}

/// The `check_broadcasts` of a kind whose writes and contiguous reads bound its work.
inline void bounded_by_memory(const Binder& /*binder*/, Budget& /*budget*/) {}

}  // namespace nnplay::player
