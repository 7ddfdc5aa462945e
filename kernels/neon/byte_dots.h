// The ways to add four products of bytes to each lane, as x86/byte_dots.h describes them.
#pragma once

#include "kernels/cpu_features.h"
#include "kernels/simd/vector.h"

#if defined(__ARM_FEATURE_DOTPROD)
#define NNP_ALLOW_SDOT
#else
#define NNP_ALLOW_SDOT ".arch armv8.2-a+dotprod\n\t"
#endif

namespace nnplay::NNP_ISA {

inline bool has_byte_dots() { return cpu_features().dot_product; }

#if !NNP_ASSEMBLY
/// sdot's twin, which alone is compiled for the instruction, and so cannot be inlined.
[[gnu::target("arch=armv8.2-a+dotprod")]] inline int32x4_t add_byte_dots(int32x4_t sums,
                                                                         int8x16_t x, int8x16_t y) {
  return vdotq_s32(sums, x, y);
}
#endif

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
#if NNP_ASSEMBLY
    asm volatile(NNP_ALLOW_SDOT "sdot %0.4s, %1.16b, %2.16b"
                 : "+w"(total)
                 : "w"(codes.data), "w"(terms.data));
#else
    total = add_byte_dots(total, vreinterpretq_s8_s32(codes), vreinterpretq_s8_s32(terms));
#endif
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
