#include "kernels/cpu_features.h"

#include <cstddef>
#include <cstdint>

#if defined(__x86_64__)
#include <cpuid.h>
#include <immintrin.h>
#endif

#if defined(__APPLE__)
#include <sys/sysctl.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#elif defined(__aarch64__) && defined(_WIN32)
#include <windows.h>
#endif

namespace nnplay {
namespace {

#if defined(__APPLE__)
bool system_reports(const char* feature) {
  int value = 0;
  size_t size = sizeof value;
  return sysctlbyname(feature, &value, &size, nullptr, 0) == 0 && value != 0;
}
#endif

#if defined(__x86_64__)
// Not __builtin_cpu_supports, which needs a run-time library that some toolchains lack.

struct Leaf {
  unsigned eax, ebx, ecx, edx;
};

/// Zeros, if the CPU has no such leaf.
Leaf cpuid(unsigned number, unsigned subleaf) {
  Leaf leaf{};
  __get_cpuid_count(number, subleaf, &leaf.eax, &leaf.ebx, &leaf.ecx, &leaf.edx);
  return leaf;
}

bool has_all(uint64_t bits, uint64_t wanted) { return (bits & wanted) == wanted; }

/// Whether the system saves these parts of the registers when it switches threads.
[[gnu::target("xsave")]] bool system_saves(uint64_t parts) { return has_all(_xgetbv(0), parts); }

bool system_saves_avx512() {
#if defined(__APPLE__)
  // macOS begins to save them for a thread when that first uses them.
  return system_reports("hw.optional.avx512f");
#else
  constexpr uint64_t kMasksAndZmm = 0xe0;
  return system_saves(kMasksAndZmm);
#endif
}

CpuFeatures detect() {
  constexpr uint64_t kXmmAndYmm = 0x6;
  constexpr unsigned kAvx512 =
      bit_AVX512F | bit_AVX512CD | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL;
  const Leaf extended = cpuid(7, 0);
  const bool avx2 = has_all(cpuid(1, 0).ecx, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C) &&
                    has_all(extended.ebx, bit_AVX2) && system_saves(kXmmAndYmm);
  const bool avx512 = avx2 && has_all(extended.ebx, kAvx512) && system_saves_avx512();
  return {.amd = cpuid(0, 0).ebx == signature_AMD_ebx,
          .avx2 = avx2,
          .avx_vnni = avx2 && extended.eax >= 1 && has_all(cpuid(7, 1).eax, bit_AVXVNNI),
          .avx512 = avx512,
          .avx512_vnni = avx512 && has_all(extended.ecx, bit_AVX512VNNI)};
}
#elif defined(__aarch64__) && defined(__APPLE__)
CpuFeatures detect() { return {.dot_product = system_reports("hw.optional.arm.FEAT_DotProd")}; }
#elif defined(__aarch64__) && defined(__linux__)
CpuFeatures detect() { return {.dot_product = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0}; }
#elif defined(__aarch64__) && defined(PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE)
CpuFeatures detect() {
  return {.dot_product = IsProcessorFeaturePresent(PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE) != 0};
}
#else
CpuFeatures detect() { return {}; }
#endif

}  // namespace

const CpuFeatures& cpu_features() {
  // CPUID takes microseconds in a virtual machine.
  static const CpuFeatures features = detect();
  return features;
}

}  // namespace nnplay
