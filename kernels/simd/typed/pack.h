// Vectors of any element type, for the kernels in this folder.
//
// They serve the types and functions that are rarer than float32 arithmetic, and are written for
// small code. They mostly wait for memory, so AVX-512 borrows AVX2's.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <type_traits>
#include <utility>

#include "kernels/simd/toolchain.h"
#include "kernels/simd/vector.h"

namespace nnplay::NNP_ISA {

inline constexpr int kPackBytes = sizeof(Vector);

/// The compiler's own vector, which has C's operators. A comparison gives -1 or 0 in each lane.
template <class T, int kCount>
struct PackOf {
  using Type [[gnu::vector_size(kCount * sizeof(T))]] = T;
};
template <class T, int kCount = kPackBytes / sizeof(T)>
using Pack = typename PackOf<T, kCount>::Type;

template <class P>
using ElementOf = std::remove_cvref_t<decltype(P{}[0])>;
template <class P>
inline constexpr int kCountOf = sizeof(P) / sizeof(ElementOf<P>);

/// Through memcpy, GCC would move a vector in halves.
template <class P>
struct [[gnu::packed, gnu::may_alias]] Unaligned {
  P pack;
};

template <class P>
P load_pack(const void* from) {
  return static_cast<const Unaligned<P>*>(from)->pack;
}

template <class P>
void store_pack(void* to, P pack) {
  static_cast<Unaligned<P>*>(to)->pack = pack;
}

/// The Pack whose element i is `element(i)`.
template <class T, int kCount, class Element>
auto pack_of(const Element& element) {
  return [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    return Pack<T, kCount>{static_cast<T>(element(kIndex))...};
  }(std::make_integer_sequence<int, kCount>());
}

/// Casts each element. GCC's own conversion would change a size one half at a time.
template <class T, class P>
auto as(P pack) {
  if constexpr (sizeof(T) == 2 * sizeof(ElementOf<P>)) {
    return pack_of<T, kCountOf<P>>([&](int i) { return pack[i]; });
  } else {
    return __builtin_convertvector(pack, Pack<T, kCountOf<P>>);
  }
}

/// Whether a comparison holds in every lane.
template <class P>
bool all_of(P mask) {
  if constexpr (sizeof mask < kPackBytes) {
    return all_of(as<int64_t>(mask));
  } else {
    return xsimd::all(std::bit_cast<Integers>(mask) != Integers(0));
  }
}

/// Combines the halves until one element is left.
template <class P, class Combine>
auto reduce_pack(P pack, const Combine& combine) {
  using T = ElementOf<P>;
  if constexpr (sizeof pack <= 16) {
    // A smaller vector would be taken apart.
    unrolled<std::countr_zero(unsigned{kCountOf<P>})>([&](int step) {
      pack = combine(pack, pack_of<T, kCountOf<P>>(
                               [&](int i) { return pack[i ^ (kCountOf<P> >> (step + 1))]; }));
    });
    return Pack<T, 1>{pack[0]};
  } else {
    constexpr int kHalf = kCountOf<P> / 2;
    const auto halves = std::bit_cast<std::array<Pack<T, kHalf>, 2>>(pack);
    return reduce_pack(combine(halves[0], halves[1]), combine);
  }
}

/// Sets every bit where x is a NaN, which makes another.
template <class P>
P with_nans_of(P x, P result) {
  const auto is_nan = x != x;  // NOLINT(misc-redundant-expression)
  return std::bit_cast<P>(std::bit_cast<decltype(is_nan)>(result) | is_nan);
}

/// These keep a NaN in either.
template <class P>
P lesser(P x, P y) {
  return with_nans_of(x, x < y ? x : y);
}
template <class P>
P greater(P x, P y) {
  return with_nans_of(x, x > y ? x : y);
}

}  // namespace nnplay::NNP_ISA
