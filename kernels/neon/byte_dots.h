// The ways to add four products of bytes to each lane, as x86/byte_dots.h describes them.
#pragma once

#include "kernels/sets.h"
#include "kernels/simd/vector.h"

#if defined(__ARM_FEATURE_DOTPROD)
#define NNP_ALLOW_SDOT
#else
#define NNP_ALLOW_SDOT ".arch armv8.2-a+dotprod\n\t"
#endif

namespace nnplay::NNP_ISA {

inline bool has_byte_dots() { return has_dot_product(); }

/// Both operands have a sign, which a nibble without one leaves positive.
template <bool kFourBits>
struct SignedDots {
  static constexpr bool kNibbles = kFourBits;
  static constexpr int kOffset = kNibbles ? 8 : 0;

  static Integers begin(Integers start) { return start; }
  static Integers end(Integers sums, Integers /*start*/) { return sums; }
};

/// In assembly, so that nothing else is compiled for a CPU that has the instruction.
template <bool kFourBits>
struct ByteDots : SignedDots<kFourBits> {
  static void add(Integers& sums, Integers codes, Integers terms) {
    int32x4_t total = sums;
    asm volatile(NNP_ALLOW_SDOT "sdot %0.4s, %1.16b, %2.16b"
                 : "+w"(total)
                 : "w"(codes.data), "w"(terms.data));
    sums = total;
  }
};

/// Two products fit 16 bits.
template <bool kFourBits>
struct WideningDots : SignedDots<kFourBits> {
  static void add(Integers& sums, Integers codes, Integers terms) {
    const int8x16_t x = vreinterpretq_s8_s32(codes);
    const int8x16_t y = vreinterpretq_s8_s32(terms);
    sums = vpadalq_s16(sums,
                       vpaddq_s16(vmull_s8(vget_low_s8(x), vget_low_s8(y)), vmull_high_s8(x, y)));
  }
};

}  // namespace nnplay::NNP_ISA
