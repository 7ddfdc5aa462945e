// The ways to reduce vectors, and the walks over a row that reductions, softmax and norm share.
#pragma once

#include <algorithm>
#include <limits>
#include <type_traits>

#include "kernels/simd/toolchain.h"
#include "kernels/simd/vector.h"

namespace nnplay::NNP_ISA {

struct SumReducer {
  static constexpr float kIdentity = 0;
  Vector operator()(Vector x, Vector y) const { return x + y; }
};

struct ProductReducer {
  static constexpr float kIdentity = 1;
  Vector operator()(Vector x, Vector y) const { return x * y; }
};

struct MaxReducer {
  static constexpr float kIdentity = -std::numeric_limits<float>::infinity();
  Vector operator()(Vector x, Vector y) const { return xsimd::max(x, y) | lost_nans(x, y); }
};

/// Cheaper than MaxReducer, and enough for softmax, where a NaN reaches every result through the
/// sum.
struct AnyMaxReducer : MaxReducer {
  Vector operator()(Vector x, Vector y) const { return xsimd::max(x, y); }
};

struct MinReducer {
  static constexpr float kIdentity = std::numeric_limits<float>::infinity();
  Vector operator()(Vector x, Vector y) const { return xsimd::min(x, y) | lost_nans(x, y); }
};

/// Lane i of the result is the lanes of x[i], reduced. Each round halves the vectors, so this is
/// several times cheaper than to reduce them one by one.
template <class Reducer>
[[gnu::noinline]] Vector reduce_each(const Vector (&given)[kLanes], Reducer reducer) {
  static constexpr int32_t kNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  const Integers lanes = Integers::load_unaligned(kNumbers);
  Vector x[kLanes];
  unrolled<kLanes>([&](int i) { x[i] = given[i]; });
  unrolled<std::countr_zero(unsigned{kLanes})>([&](int round) {
    const int bit = 1 << round;
    const LaneSwap swap(bit);
    const auto even = to_floats(lanes & Integers(bit)) == Vector(0.0F);
    unrolled<kLanes / 2>([&](int i) {
      if (i >= kLanes / 2 / bit) return;
      const Vector first = x[i + i];
      const Vector second = x[i + i + 1];
      x[i] = reducer(xsimd::select(even, first, second), swap(xsimd::select(even, second, first)));
    });
  });
  return x[0];
}

/// Independent totals that hide the latency of an operation, which is about four cycles.
inline constexpr int kChains = 4;

/// A whole vector's place in a row. With `Tail`, it lets one generic lambda serve both.
struct Whole {
  int64_t at;
  Vector read(const float* row) const { return load(row + at); }
  void write(float* row, Vector value) const { store(row + at, value); }
};

/// The place of the `count` values that are left at the end of a row.
struct Tail {
  int64_t at;
  int64_t count;
  Vector read(const float* row) const { return load_first(row + at, count); }
  void write(float* row, Vector value) const { store_first(row + at, value, count); }
};

/// Calls `visit(place)` for the values from `begin` up to `end`.
template <class Visit>
[[gnu::always_inline]] inline void for_each_place(int64_t begin, int64_t end, Visit visit) {
  int64_t at = begin;
  for (; at + kLanes <= end; at += kLanes) visit(Whole{at});
  if (at < end) visit(Tail{at, end - at});
}

/// Reduces `term(place)` over the values from `begin` up to `end`, lane by lane.
template <class Reducer, class Term>
[[gnu::always_inline]] inline Vector reduce_places(int64_t begin, int64_t end, Term term) {
  static_assert(kChains == 4);
  const Reducer reducer;
  const Vector identity(Reducer::kIdentity);
  Vector total = identity;
  int64_t at = begin;
  if (at + kChains * kLanes <= end) {
    Vector chains[kChains] = {identity, identity, identity, identity};
    for (; at + kChains * kLanes <= end; at += kChains * kLanes) {
#pragma GCC unroll kChains
      for (int i = 0; i < kChains; ++i)
        chains[i] = reducer(chains[i], term(Whole{at + i * kLanes}));
    }
    total = reducer(reducer(chains[0], chains[1]), reducer(chains[2], chains[3]));
  }
#pragma GCC unroll 1
  for (; at + kLanes <= end; at += kLanes) total = reducer(total, term(Whole{at}));
  if (at < end) total = reducer(total, keep_first(term(Tail{at, end - at}), end - at, identity));
  return total;
}

/// Reduces `block(begin, end)` over the blocks of a row, into every lane. A block is so short that
/// its lanes do not drift, and a sum of blocks carries what each addition loses on to the next.
template <class Reducer, class Block>
[[gnu::always_inline]] inline Vector reduce_blocks(int64_t length, Block block) {
  constexpr int64_t kBlock = 128 * kChains * kLanes;
  Vector total(Reducer::kIdentity);
  Vector lost(0.0F);
  for (int64_t begin = 0; begin < length; begin += kBlock) {
    const Vector before = total;
    Vector part = block(begin, std::min(begin + kBlock, length));
    if constexpr (std::is_same_v<Reducer, SumReducer>) part += lost;
    total = Reducer()(before, part);
    if (std::is_same_v<Reducer, SumReducer> && begin + kBlock < length) {
      const auto finite = xsimd::abs(total) < Vector(std::numeric_limits<float>::infinity());
      lost = xsimd::select(finite, part - (total - before), Vector(0.0F));
    }
  }
  if constexpr (std::is_same_v<Reducer, MaxReducer>) {
    if (nan_lanes(total) == 0) return reduce_lanes(total, AnyMaxReducer());
  }
  return reduce_lanes(total, Reducer());
}

/// Reduces `term(place)` over a row, into every lane.
template <class Reducer, class Term>
[[gnu::always_inline]] inline Vector reduce_row(int64_t length, Term term) {
  return reduce_blocks<Reducer>(length,
                                [&](int64_t begin, int64_t end) __attribute__((always_inline)) {
                                  return reduce_places<Reducer>(begin, end, term);
                                });
}

template <class Reducer>
[[gnu::always_inline]] inline Vector reduce_values(const float* x, int64_t length) {
  return reduce_row<Reducer>(length, [x](auto place) { return place.read(x); });
}

/// Reduces `count` adjacent columns down into y, each lane on its own. `for_each_row(visit)` calls
/// `visit(row)` on the start of every row, and `finish` turns a total into a result.
template <class Reducer, class ForEachRow, class Finish>
[[gnu::always_inline]] inline void reduce_columns(int64_t count, float* y, ForEachRow for_each_row,
                                                  Finish finish) {
  const Reducer reducer;
  const Vector identity(Reducer::kIdentity);
  int64_t at = 0;
  for (; at + kChains * kLanes <= count; at += kChains * kLanes) {
    Vector totals[kChains] = {identity, identity, identity, identity};
    for_each_row([&](const float* row) {
      for (int i = 0; i < kChains; ++i) totals[i] = reducer(totals[i], load(row + at + i * kLanes));
    });
    for (int i = 0; i < kChains; ++i) store(y + at + i * kLanes, finish(totals[i]));
  }
  for_each_place(at, count, [&](auto place) {
    Vector total = identity;
    for_each_row([&](const float* row) { total = reducer(total, place.read(row)); });
    place.write(y, finish(total));
  });
}

}  // namespace nnplay::NNP_ISA
