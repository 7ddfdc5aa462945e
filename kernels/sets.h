// Every table of kernels in this build, and what each asks of the CPU.
#pragma once

#include "kernels/cpu_features.h"
#include "kernels/kernels.h"

namespace nnplay {

struct KernelTable {
  const nnp_kernels* kernels;
  bool (*runs_here)();
};

/// The best first. The tables of one set have one name, and follow each other.
inline constexpr KernelTable kKernelTables[] = {
#if defined(NNP_PORTABLE_ONLY)
#elif defined(__x86_64__)
#if !defined(NNP_WITHOUT_AVX512)
    {&nnp_kernels_avx512_dot, [] { return cpu_features().avx512_vnni; }},
    {&nnp_kernels_avx512, [] { return cpu_features().avx512; }},
#endif
    {&nnp_kernels_avx2_dot, [] { return cpu_features().avx_vnni; }},
    {&nnp_kernels_avx2, [] { return cpu_features().avx2; }},
#elif defined(__aarch64__)
    {&nnp_kernels_neon_dot, [] { return cpu_features().dot_product; }},
    // AArch64's calling convention already needs NEON.
    {&nnp_kernels_neon, [] { return true; }},
#elif defined(__wasm_simd128__)
    {&nnp_kernels_simd128, [] { return true; }},
#endif
#if !defined(NNP_WITHOUT_PORTABLE)
    {&nnp_kernels_portable, [] { return true; }},
#endif
};

}  // namespace nnplay
