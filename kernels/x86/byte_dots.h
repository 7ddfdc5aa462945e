// The ways to add four products of bytes to each lane, for simd/product/q_product.cpp.
//
// A sum is `begin(start)`, 8 times `add`, and `end(sums, start)`. The weights' codes are those of
// 4 bits, or of 8, plus `kOffset`. The terms have a sign, and are above -128.
#pragma once

#include "kernels/x86/vnni.h"

namespace nnplay::NNP_ISA {

inline bool has_byte_dots() { return has_vnni(); }

/// VNNI's.
template <bool kFourBits>
struct ByteDots {
  static constexpr bool kNibbles = kFourBits;
  static constexpr int kOffset = kNibbles ? 8 : 128;

  static Integers begin(Integers start) { return start; }
  static void add(Integers& sums, Integers codes, Integers terms) {
    sums = add_byte_dots(sums, codes, terms);
  }
  static Integers end(Integers sums, Integers /*start*/) { return sums; }
};

#if !defined(__AVX512F__)
/// AVX2's vpmaddubsw adds two products in 16 bits. With nibbles, all 8 such sums fit there. Bytes
/// hand their signs to the terms, lest one saturate.
template <bool kFourBits>
struct WideningDots {
  static constexpr bool kNibbles = kFourBits;
  static constexpr int kOffset = kNibbles ? 8 : 0;

  static Integers begin(Integers /*start*/) { return _mm256_setzero_si256(); }
  static void add(Integers& sums, Integers codes, Integers terms) {
    __m256i total = sums;
    if constexpr (kNibbles) {
      total = _mm256_add_epi16(total, _mm256_maddubs_epi16(codes, terms));
    } else {
      total = _mm256_add_epi32(total, widened(_mm256_maddubs_epi16(
                                          _mm256_abs_epi8(codes), _mm256_sign_epi8(terms, codes))));
    }
    // Or the compiler would put off the additions, and spill the products.
    NNP_HINT(asm volatile("" : "+v"(total)));
    sums = total;
  }
  static Integers end(Integers sums, Integers start) {
    return kNibbles ? widened(sums) + start : sums;
  }

 private:
  static Integers widened(__m256i pairs) { return _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)); }
};
#endif

}  // namespace nnplay::NNP_ISA
