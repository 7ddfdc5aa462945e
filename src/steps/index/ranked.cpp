#include "src/steps/index/ranked.h"

#include <algorithm>
#include <numeric>

namespace nnplay::player {
namespace {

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

void sort_all(Ranked* list, Ranked* spare, int64_t count, const Frame& frame, int thread) {
  if (count < kFewestRadixSorted) return sort_first(list, count, count);
  constexpr int kDigitBits = 8;
  constexpr uint64_t kLargestDigit = (1 << kDigitBits) - 1;
  Ranked* from = list;
  uint64_t varying = 0;
  for (int64_t i = 0; i < count; ++i) varying |= list[i].key ^ list[0].key;
  // The lowest digit first. Bits that all keys share take no pass.
  while (varying != 0 && !frame.stops(thread)) {
    const int shift = std::countr_zero(varying);
    varying &= ~(kLargestDigit << shift);
    int64_t starts[kLargestDigit + 1] = {};
    for (int64_t i = 0; i < count; ++i) ++starts[from[i].key >> shift & kLargestDigit];
    std::exclusive_scan(std::begin(starts), std::end(starts), starts, int64_t{0});
    for (int64_t i = 0; i < count; ++i)
      spare[starts[from[i].key >> shift & kLargestDigit]++] = from[i];
    std::swap(from, spare);
  }
  if (from != list) std::copy_n(from, count, list);
}

}  // namespace nnplay::player
