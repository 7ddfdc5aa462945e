// Attention's two products for one query, on keys and values as they lie in a cache.
#pragma once

#include <algorithm>

#include "kernels/sequence.h"
#include "kernels/simd/product/product_tiles.h"
#include "kernels/simd/reducers.h"
#include "kernels/simd/toolchain.h"

namespace nnplay::NNP_ISA {

inline Vector load_cached(const float* from) { return load(from); }
inline Vector load_cached(const uint16_t* from) { return load_f16(from); }

/// Fetches what is upcoming for so many rows, and moves on.
inline void fetch_ahead(nnp_cache_rows& rows, int64_t count) {
  const int64_t bytes = count * rows.upcoming_step;
#pragma GCC unroll 1
  for (int64_t at = 0; at < bytes; at += kCacheLine) __builtin_prefetch(rows.upcoming + at, 0, 2);
  rows.upcoming += bytes;
}

/// The dot products of 4 keys from `first` on, lane by lane. The last key stands for those past it.
template <class Element>
[[gnu::always_inline]] inline void multiply_keys(const float* query, const nnp_cache_rows& keys,
                                                 int64_t first, Vector* products) {
  constexpr int kKeys = 4;
  const Element* rows[kKeys];
  Vector sums[kKeys];
  unrolled<kKeys>([&](int i) {
    rows[i] =
        static_cast<const Element*>(keys.first) + std::min(first + i, keys.count - 1) * keys.stride;
    sums[i] = Vector(0.0F);
  });
#pragma GCC unroll 1
  for (int64_t at = 0; at < keys.length; at += kLanes) {
    const Vector terms = load_once(query + at);
    unrolled<kKeys>([&](int i) { sums[i] = fma(terms, load_cached(rows[i] + at), sums[i]); });
  }
  unrolled<kKeys>([&](int i) { products[i] = sums[i]; });
}

inline void score_keys(const float* query, const nnp_cache_rows* given, float* scores) {
  if (given->length % kLanes != 0) return kFallbackSet.sequence->score_keys(query, given, scores);
  nnp_cache_rows keys = *given;
  for (int64_t first = 0; first < keys.count; first += kLanes) {
    Vector products[kLanes];
#pragma GCC unroll 1
    for (int i = 0; i < kLanes; i += 4) {
      fetch_ahead(keys, 4);
      keys.halves != 0 ? multiply_keys<uint16_t>(query, keys, first + i, products + i)
                       : multiply_keys<float>(query, keys, first + i, products + i);
    }
    const Vector sums = reduce_each(products, SumReducer());
    first + kLanes <= keys.count ? store(scores + first, sums)
                                 : store_first(scores + first, sums, keys.count - first);
  }
}

/// Adds to y from `at` on, `kCount` vectors at a time, and returns where it had to stop. Two rows
/// at a time hide the latency of the sums.
template <class Element, int kCount>
int64_t sum_columns(const float* weights, nnp_cache_rows& values, float* y, int64_t at) {
  for (; at + int64_t{kCount} * kLanes <= values.length; at += int64_t{kCount} * kLanes) {
    Vector sums[2][kCount];
    unrolled<kCount>([&](int i) { sums[0][i] = sums[1][i] = Vector(0.0F); });
    const auto add = [&](int64_t row, Vector* to) {
      const Element* from = static_cast<const Element*>(values.first) + row * values.stride + at;
      const Vector weight(weights[row]);
      unrolled<kCount>([&](int i) { to[i] = fma(weight, load_cached(from + i * kLanes), to[i]); });
    };
    int64_t row = 0;
#pragma GCC unroll 1
    for (; row + 2 <= values.count; row += 2) {
      if (at == 0) fetch_ahead(values, 2);
      add(row, sums[0]);
      add(row + 1, sums[1]);
    }
    if (row < values.count) add(row, sums[0]);
    unrolled<kCount>([&](int i) {
      store(y + at + i * kLanes, load(y + at + i * kLanes) + (sums[0][i] + sums[1][i]));
    });
  }
  return at;
}

inline void sum_values(const float* weights, const nnp_cache_rows* given, float* y) {
  if (given->length % kLanes != 0) return kFallbackSet.sequence->sum_values(weights, given, y);
  nnp_cache_rows values = *given;
  if (values.halves != 0) {
    sum_columns<uint16_t, 1>(weights, values, y, sum_columns<uint16_t, 4>(weights, values, y, 0));
  } else {
    sum_columns<float, 1>(weights, values, y, sum_columns<float, 4>(weights, values, y, 0));
  }
}

}  // namespace nnplay::NNP_ISA
