// Products of bytes and 16-bit weights on NEON, for eight channels and two terms at a time.
#pragma once

#include <array>

#include "kernels/neon/primitives.h"

namespace nnplay::NNP_ISA {

/// A byte of each channel, widened.
using Term = int16x8_t;
/// Two 16-bit numbers of each channel.
struct Pair {
  int16x8_t first;
  int16x8_t second;
};
using PairSums = std::array<Integers, 2>;

inline Term load_term(const uint8_t* from) {
  return vreinterpretq_s16_u16(vmovl_u8(vld1_u8(from)));
}

inline Pair pair_terms(Term first, Term second) { return {first, second}; }

inline Pair pair_weights(const int16_t* first, const int16_t* second) {
  return {vld1q_s16(first), vld1q_s16(second)};
}

/// For weights whose first halves are zero.
inline void add_second_products(PairSums& sums, const Pair& terms, const Pair& weights) {
  sums[0] = vmlal_s16(sums[0], vget_low_s16(terms.second), vget_low_s16(weights.second));
  sums[1] = vmlal_high_s16(sums[1], terms.second, weights.second);
}

inline void add_products(PairSums& sums, const Pair& terms, const Pair& weights) {
  sums[0] = vmlal_s16(sums[0], vget_low_s16(terms.first), vget_low_s16(weights.first));
  sums[1] = vmlal_high_s16(sums[1], terms.first, weights.first);
  add_second_products(sums, terms, weights);
}

}  // namespace nnplay::NNP_ISA
