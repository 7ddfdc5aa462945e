// Products of bytes and 16-bit weights on AVX-512, for sixteen channels and two terms at a time.
#pragma once

#include <array>

#include "kernels/avx512/primitives.h"

namespace nnplay::avx512 {

/// A byte of each channel, repeated across the register, which takes only a load.
using Term = __m512i;
/// Two 16-bit numbers of each channel.
using Pair = __m512i;
using PairSums = std::array<Integers, 1>;

inline Term load_term(const uint8_t* from) { return _mm512_broadcast_i32x4(_mm_loadu_epi8(from)); }

inline Pair pair_terms(Term first, Term second) {
  // Lane i takes byte i into both of its halves, with zeros above.
  constexpr auto lane = [](uint32_t i) { return static_cast<int>(0x80008000U + i * 0x10001U); };
  const __m512i spread = _mm512_setr_epi32(lane(0), lane(1), lane(2), lane(3), lane(4), lane(5),
                                           lane(6), lane(7), lane(8), lane(9), lane(10), lane(11),
                                           lane(12), lane(13), lane(14), lane(15));
  return _mm512_mask_shuffle_epi8(_mm512_shuffle_epi8(first, spread), 0xcccccccccccccccc, second,
                                  spread);
}

inline Pair pair_weights(const int16_t* first, const int16_t* second) {
  const auto widen = [](const int16_t* from) {
    return _mm512_cvtepu16_epi32(_mm256_loadu_epi16(from));
  };
  return _mm512_or_si512(widen(first), _mm512_slli_epi32(widen(second), 16));
}

inline void add_products(PairSums& sums, Pair terms, Pair weights) {
  sums[0] += Integers(_mm512_madd_epi16(terms, weights));
}

/// For weights whose first halves are zero.
inline void add_second_products(PairSums& sums, Pair terms, Pair weights) {
  add_products(sums, terms, weights);
}

}  // namespace nnplay::avx512
