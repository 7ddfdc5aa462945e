#include "src/steps/index/ranked.h"

#include <algorithm>

namespace nnplay::player {
namespace {

/// Up to this many are found sooner by insertion than by partitioning.
constexpr int64_t kMostInserted = 8;

void insert_first(Ranked* list, int64_t count, int64_t wanted) {
  for (int64_t next = 1; next < count; ++next) {
    const Ranked item = list[next];
    int64_t at = std::min(next, wanted);
    if (!(item < list[at - 1])) continue;
    list[next] = list[--at];
    for (; at > 0 && item < list[at - 1]; --at) list[at] = list[at - 1];
    list[at] = item;
  }
}

}  // namespace

void select_first(Ranked* list, int64_t count, int64_t wanted) {
  if (wanted <= kMostInserted) return insert_first(list, count, wanted);
  std::nth_element(list, list + wanted - 1, list + count);
}

void sort_first(Ranked* list, int64_t count, int64_t wanted) {
  if (wanted <= kMostInserted) return insert_first(list, count, wanted);
  if (wanted < count) select_first(list, count, wanted);
  std::sort(list, list + wanted);
}

}  // namespace nnplay::player
