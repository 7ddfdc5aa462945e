// What the vector kernels must write differently for GCC and for Clang to get the same fast code.
#pragma once

#include <utility>

#include "kernels/simd/vector.h"

namespace nnplay::NNP_ISA {

template <class Visit, int... kIndex>
[[gnu::always_inline, gnu::flatten]] inline void visit_each(
    const Visit& visit, std::integer_sequence<int, kIndex...> /*indices*/) {
  (visit(kIndex), ...);
}

/// Calls `visit(i)` for each i below `kCount`, unrolled, so that an array of vectors that is
/// indexed by i can live in registers.
template <int kCount, class Visit>
[[gnu::always_inline]] inline void unrolled(const Visit& visit) {
#if defined(__clang__)
  // Clang unrolls a loop too late for what depends on i to become a constant.
  visit_each(visit, std::make_integer_sequence<int, kCount>());
#else
#pragma GCC unroll 32
  for (int i = 0; i < kCount; ++i) visit(i);
#endif
}

/// sum + x * y, computed where it is written.
inline Vector add_product(Vector sum, Vector x, Vector y) {
#if defined(__aarch64__) && NNP_ASSEMBLY
  // In assembly, which keeps its place: GCC would load a whole line first, and spill sums for it.
  Vector::register_type total = sum;
  asm volatile("fmla %0.4s, %1.4s, %2.4s" : "+w"(total) : "w"(x.data), "w"(y.data));
  return total;
#else
  return fma(x, y, sum);
#endif
}

/// Has `sum` computed by here. Clang would otherwise load a whole line first, and spill the sums.
inline void pin([[maybe_unused]] Vector& sum) {
#if defined(__clang__) && defined(__x86_64__)
  NNP_HINT(asm volatile("" : "+v"(sum.data) : : "memory"));
#endif
}

/// Loads a vector that several taps use. GCC would otherwise load it again for each.
inline Vector load_once(const float* from) {
  Vector value = load(from);
#if !defined(__clang__) && defined(__x86_64__)
  NNP_HINT(asm("" : "+v"(value.data)));
#endif
  return value;
}

}  // namespace nnplay::NNP_ISA
