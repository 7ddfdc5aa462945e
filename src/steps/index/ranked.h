// The order in which Sort and Nms take values. As unsigned keys, all types share one sort.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "src/steps/step.h"

namespace nnplay::player {

/// Up to this many are found sooner by insertion than by partitioning.
inline constexpr int64_t kMostInserted = 8;

/// A key that rises with x. Both zeros have one key, and every NaN has the highest.
template <class T>
uint64_t key_of(T x) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  if constexpr (std::is_floating_point_v<T>) {
    const auto bits = std::bit_cast<uint64_t>(static_cast<double>(x));
    if (std::isnan(x)) return UINT64_MAX;
    const uint64_t negative = -(bits >> 63);
    return kSign + (((bits & ~kSign) ^ negative) - negative);
  } else {
    return static_cast<uint64_t>(x) ^ (std::is_signed_v<T> ? kSign : 0);
  }
}

/// The position breaks ties, which makes any sort of these a stable one.
struct Ranked {
  uint64_t key;
  int64_t position;

  bool operator<(const Ranked& other) const {
    return key != other.key ? key < other.key : position < other.position;
  }
};

/// Moves the lowest `wanted` of `count` items to the front, with the highest of them last, and the
/// others behind. `wanted` is from 1 to `count`.
void select_first(Ranked* list, int64_t count, int64_t wanted);
/// The same, and those at the front are in order.
void sort_first(Ranked* list, int64_t count, int64_t wanted);

/// From so many items on, `sort_all` is faster by the digits of their keys.
inline constexpr int64_t kFewestRadixSorted = 512;
/// For a list in the order of its positions. If it has that many, `spare` is room for as many. It
/// gives up if the run stops.
void sort_all(Ranked* list, Ranked* spare, int64_t count, const Frame& frame, int thread);

}  // namespace nnplay::player
