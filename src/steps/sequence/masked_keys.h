// Finds the keys that a mask hides from a whole block of queries: the future, what has left a
// window, and padding. They are runs at either end of the mask's rows, of one value.
#pragma once

#include <cstring>

#include "schema/panels.h"
#include "src/steps/sequence/attention_operands.h"

namespace nnplay::player {

struct UnmaskedKeys {
  /// It begins and ends with a panel, or with all the keys.
  KeyRange range;
  /// No score outside is above this plus the size of its product.
  float ceiling = -INFINITY;
};

/// For `rows` queries from `first` on, among the keys up to `end`.
inline UnmaskedKeys find_unmasked_keys(const AttentionOperands& in, const Frame& frame,
                                       const AttentionOperands::Head& head, int64_t first,
                                       int64_t rows, int64_t end) {
  using In = AttentionOperands;
  // Exporters mask with -10000 or less.
  constexpr float kMasking = -1000;
  const bool adds = static_cast<bool>(in.addresses[In::kMask]);
  UnmaskedKeys found{{0, end}};
  if (end <= NNP_PANEL_WIDTH || adds == static_cast<bool>(in.addresses[In::kKeep])) return found;

  const In::Operand operand = adds ? In::kMask : In::kKeep;
  const int64_t size = adds ? sizeof(float) : 1;
  const auto at = [&](int64_t query, int64_t key) {
    return frame.at(in.addresses[operand]) +
           (head[operand] + query * in.row_strides[operand] + key) * size;
  };
  // What the mask makes of all these scores, or 0 if it does not treat them alike.
  const auto level = [&](int64_t query, KeyRange keys) -> float {
    const std::byte* run = at(query, keys.first);
    if (std::memcmp(run, run + size, (keys.count() - 1) * size) != 0) return 0;
    return adds ? *reinterpret_cast<const float*>(run) : *run == std::byte{0} ? in.fill : 0;
  };
  // One query suggests a run, panel by panel, and all must agree.
  const auto hides = [&](KeyRange keys) {
    const int64_t distinct = in.row_strides[operand] != 0 ? rows : 1;
    float ceiling = found.ceiling;
    for (int64_t query = first; keys.count() > 0 && query < first + distinct; ++query) {
      const float own = level(query, keys);
      if (!(own <= kMasking)) return false;
      ceiling = std::max(ceiling, own);
    }
    found.ceiling = ceiling;
    return true;
  };
  int64_t live_end = end;
  while (live_end > NNP_PANEL_WIDTH) {
    const int64_t panel = (live_end - 1) / NNP_PANEL_WIDTH * NNP_PANEL_WIDTH;
    if (!(level(first + rows - 1, {panel, live_end}) <= kMasking)) break;
    live_end = panel;
  }
  if (hides({live_end, end})) found.range.end = live_end;
  int64_t live = 0;
  while (live + NNP_PANEL_WIDTH < found.range.end &&
         level(first, {live, live + NNP_PANEL_WIDTH}) <= kMasking) {
    live += NNP_PANEL_WIDTH;
  }
  if (hides({0, live})) found.range.first = live;
  return found;
}

}  // namespace nnplay::player
