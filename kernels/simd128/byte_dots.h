// The way to add four products of bytes to each lane, as x86/byte_dots.h describes it.
#pragma once

#include "kernels/simd/vector.h"

namespace nnplay::NNP_ISA {

/// A vector's bytes, widened where they lie: SIMD128's dot product takes pairs of 16 bits.
struct WideBytes {
  v128_t even;
  v128_t odd;

  static WideBytes of_signed(v128_t bytes) {
    return {wasm_i16x8_shr(wasm_i16x8_shl(bytes, 8), 8), wasm_i16x8_shr(bytes, 8)};
  }
  static WideBytes of_unsigned(v128_t bytes) {
    return {bytes & wasm_i16x8_splat(0xff), wasm_u16x8_shr(bytes, 8)};
  }

  Integers dot(const WideBytes& other) const {
    return wasm_i32x4_dot_i16x8(even, other.even) + wasm_i32x4_dot_i16x8(odd, other.odd);
  }
};

template <bool kFourBits>
struct WideningDots {
  static constexpr bool kNibbles = kFourBits;
  static constexpr int kOffset = kNibbles ? 8 : 0;

  static Integers begin(Integers start) { return start; }
  static void add(Integers& sums, Integers codes, Integers terms) {
    sums += WideBytes::of_signed(codes).dot(WideBytes::of_signed(terms));
  }
  static Integers end(Integers sums, Integers /*start*/) { return sums; }
};

inline bool has_byte_dots() { return false; }
template <bool kFourBits>
using ByteDots = WideningDots<kFourBits>;

}  // namespace nnplay::NNP_ISA
