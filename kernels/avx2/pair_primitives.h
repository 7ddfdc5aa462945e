// Products of bytes and 16-bit weights on AVX2, for eight channels and two terms at a time.
#pragma once

#include <array>

#include "kernels/avx2/primitives.h"

namespace nnplay::avx2 {

/// A byte of each channel, repeated across the register, which takes only a load.
using Term = __m256i;
/// Two 16-bit numbers of each channel.
using Pair = __m256i;
using PairSums = std::array<Integers, 1>;

inline Term load_term(const uint8_t* from) { return _mm256_broadcastq_epi64(_mm_loadu_si64(from)); }

inline Pair pair_terms(Term first, Term second) {
  const __m256i spread = _mm256_setr_epi16(-256, -248, -255, -247, -254, -246, -253, -245,  //
                                           -252, -244, -251, -243, -250, -242, -249, -241);
  return _mm256_shuffle_epi8(_mm256_blend_epi32(first, second, 0xcc), spread);
}

inline Pair pair_weights(const int16_t* first, const int16_t* second) {
  const auto widen = [](const int16_t* from) {
    return _mm256_cvtepu16_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
  };
  return _mm256_or_si256(widen(first), _mm256_slli_epi32(widen(second), 16));
}

inline void add_products(PairSums& sums, Pair terms, Pair weights) {
  sums[0] += Integers(_mm256_madd_epi16(terms, weights));
}

/// For weights whose first halves are zero.
inline void add_second_products(PairSums& sums, Pair terms, Pair weights) {
  add_products(sums, terms, weights);
}

}  // namespace nnplay::avx2
