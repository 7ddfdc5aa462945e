// Puts loops over logical axes into the order in which their elements lie in memory.
#pragma once

#include <cstdlib>
#include <limits>
#include <utility>

#include "src/steps/loops.h"

namespace nnplay::player {

/// Sorts `loops` so that the first operand's smallest stride is innermost, and those along which
/// it stands still are outermost, and merges what then runs straight on. Two loops keep their order
/// unless `may_swap` allows otherwise.
template <int kOperands, class MaySwap>
Loops<kOperands> in_memory_order(Loops<kOperands> loops, const MaySwap& may_swap) {
  const auto distance = [](const auto& loop) {
    return loop.stride[0] == 0 ? std::numeric_limits<int64_t>::max() : std::abs(loop.stride[0]);
  };
  for (int sorted = 1; sorted < loops.depth; ++sorted) {
    for (int level = sorted; level > 0; --level) {
      auto& outer = loops.loop[level - 1];
      auto& inner = loops.loop[level];
      if (distance(outer) >= distance(inner) || !may_swap(outer, inner)) break;
      std::swap(outer, inner);
    }
  }
  Loops<kOperands> merged;
  for (int level = 0; level < loops.depth; ++level) {
    merged.push(loops.loop[level].extent, loops.loop[level].stride);
  }
  return merged;
}

template <int kOperands>
Loops<kOperands> in_memory_order(const Loops<kOperands>& loops) {
  return in_memory_order(loops, [](const auto&, const auto&) { return true; });
}

}  // namespace nnplay::player
