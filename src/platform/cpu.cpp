#include "src/platform/cpu.h"

#include <cstdlib>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

#include "src/message.h"

namespace nnplay::player {
namespace {

#if defined(__x86_64__)
bool detect_avx2() {
  __builtin_cpu_init();  // a player may be made by a static constructor
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  const bool f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_F16C) != 0;
  return f16c && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

bool has_avx2() {
  static const bool result = detect_avx2();  // CPUID takes microseconds in a virtual machine
  return result;
}
#elif defined(__aarch64__) && defined(__linux__)
bool has_dot_product() { return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0; }
#elif defined(__aarch64__)
bool has_dot_product() { return false; }
#endif

struct KernelSet {
  const nnp_kernels* kernels;
  bool (*runs_here)();
};

/// The best first.
constexpr KernelSet kKernelSets[] = {
#if defined(__x86_64__)
    {&nnp_kernels_avx2, has_avx2},
#elif defined(__aarch64__)
    {&nnp_kernels_neon_dot, has_dot_product},
    // AArch64's calling convention already needs NEON.
    {&nnp_kernels_neon, [] { return !has_dot_product(); }},
#endif
    {&nnp_kernels_portable, [] { return true; }},
};

}  // namespace

const nnp_kernels& choose_kernels(const char* name) {
  const bool from_environment = name == nullptr || *name == 0;
  if (from_environment) name = std::getenv("NNPLAY_ISA");
  const std::string_view wanted = name != nullptr ? name : "";

  std::string offered;
  for (const auto& [kernels, runs_here] : kKernelSets) {
    if (!runs_here()) continue;
    if (wanted.empty() || wanted == kernels->name) return *kernels;
    append_item(offered, kernels->name);
  }
  fail(NNP_UNSUPPORTED, "{} asks for the kernel set \"{}\", but on this CPU nnplay has only: {}",
       {from_environment ? "NNPLAY_ISA" : "the isa option", wanted, offered});
}

}  // namespace nnplay::player
