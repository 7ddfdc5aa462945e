// Every table of kernels in this build, and what each asks of the CPU.
#pragma once

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

#include "kernels/kernels.h"

namespace nnplay {

#if defined(__x86_64__)
/// What the CPU has, and the system lets a program use.
struct CpuFeatures {
  bool avx2;
  bool avx_vnni;
  bool avx512;
  bool avx512_vnni;
};

inline CpuFeatures detect_cpu_features() {
  __builtin_cpu_init();  // a player may be made by a static constructor
  // Not every compiler has a name for F16C.
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  const bool f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_F16C) != 0;
  // The builtin also asks XGETBV whether the system saves the registers.
  const bool avx2 = f16c && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") &&
                      __builtin_cpu_supports("avx512cd") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  return {avx2, avx2 && __builtin_cpu_supports("avxvnni"), avx512,
          avx512 && __builtin_cpu_supports("avx512vnni")};
}

inline const CpuFeatures& cpu_features() {
  // CPUID takes microseconds in a virtual machine.
  static const CpuFeatures features = detect_cpu_features();
  return features;
}
#elif defined(__aarch64__) && defined(__linux__)
inline bool has_dot_product() { return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0; }
#elif defined(__aarch64__)
inline bool has_dot_product() { return false; }
#endif

struct KernelTable {
  const nnp_kernels* kernels;
  bool (*runs_here)();
};

/// The best first. The tables of one set have one name, and follow each other.
inline constexpr KernelTable kKernelTables[] = {
#if defined(NNP_PORTABLE_ONLY)
#elif defined(__x86_64__)
    {&nnp_kernels_avx512_dot, [] { return cpu_features().avx512_vnni; }},
    {&nnp_kernels_avx512, [] { return cpu_features().avx512; }},
    {&nnp_kernels_avx2_dot, [] { return cpu_features().avx_vnni; }},
    {&nnp_kernels_avx2, [] { return cpu_features().avx2; }},
#elif defined(__aarch64__)
    {&nnp_kernels_neon_dot, has_dot_product},
    // AArch64's calling convention already needs NEON.
    {&nnp_kernels_neon, [] { return true; }},
#elif defined(__wasm_simd128__)
    {&nnp_kernels_simd128, [] { return true; }},
#endif
    {&nnp_kernels_portable, [] { return true; }},
};

}  // namespace nnplay
