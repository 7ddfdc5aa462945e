// VNNI's dot products. A set also runs on CPUs without them, so it is not compiled for them, or the
// compiler might use them anywhere. Assembly may name them all the same. Their twins are compiled
// for VNNI alone, and so cannot be inlined.
#pragma once

#include "kernels/cpu_features.h"
#include "kernels/x86/registers.h"

#if defined(__AVX512F__)
#define NNP_VNNI(instruction) instruction
#define NNP_VNNI_TARGET gnu::target("avx512vnni")
#define NNP_VNNI_INTRINSIC(name) _mm512_##name##_epi32
#else
#define NNP_VNNI(instruction) "%{vex%} " instruction
#define NNP_VNNI_TARGET gnu::target("avxvnni")
#define NNP_VNNI_INTRINSIC(name) _mm256_##name##_avx_epi32
#endif

namespace nnplay::NNP_ISA {

inline bool has_vnni() {
  return kWideVectors ? cpu_features().avx512_vnni : cpu_features().avx_vnni;
}

#if NNP_ASSEMBLY
/// Adds to each lane four products of a byte without a sign and one with.
[[gnu::always_inline]] inline Register add_byte_dots(Register sum, Register bytes,
                                                     Register weights) {
  asm volatile(NNP_VNNI("vpdpbusd %2, %1, %0") : "+v"(sum) : "v"(bytes), "v"(weights));
  return sum;
}

/// Adds to each lane two products of 16-bit numbers.
[[gnu::always_inline]] inline Register add_word_dots(Register sum, Register x, Register y) {
  asm volatile(NNP_VNNI("vpdpwssd %1, %2, %0") : "+v"(sum) : "v"(x), "v"(y));
  return sum;
}
#else
[[NNP_VNNI_TARGET]] inline Register add_byte_dots(Register sum, Register bytes, Register weights) {
  return NNP_VNNI_INTRINSIC(dpbusd)(sum, bytes, weights);
}

[[NNP_VNNI_TARGET]] inline Register add_word_dots(Register sum, Register x, Register y) {
  return NNP_VNNI_INTRINSIC(dpwssd)(sum, x, y);
}
#endif

}  // namespace nnplay::NNP_ISA
