// Finds the best kernel set and the core's peak rate.
#include "bench/kernels/rate.h"

#include <algorithm>

namespace nnplay::bench {

#if defined(__x86_64__)

namespace {

bool has_avx2() { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }

/// Twelve independent chains of 8 lanes, so that no multiplier waits for a result.
constexpr double kFlopsPerTrip = 12 * 8 * 2;

void multiply_add(int64_t trips) {
  asm volatile(
      "vzeroall\n"
      "1:\n"
      ".irp i, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11\n"
      "vfmadd231ps %%ymm12, %%ymm13, %%ymm\\i\n"
      ".endr\n"
      "dec %0\n"
      "jnz 1b\n"
      "vzeroupper"
      : "+r"(trips)
      :
      : "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9",
        "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");
}

}  // namespace

const nnp_kernels& best_kernels() { return has_avx2() ? nnp_kernels_avx2 : nnp_kernels_portable; }

double measure_peak_gflops() {
  if (!has_avx2()) return 0;
  constexpr int64_t kTrips = 200'000;
  constexpr int kRounds = 5;
  double best = 0;
  for (int round = 0; round < kRounds; ++round) {
    const auto start = std::chrono::steady_clock::now();
    multiply_add(kTrips);
    const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
    best = std::max(best, kFlopsPerTrip * kTrips / time.count());
  }
  return best;
}

#else

#if defined(__aarch64__)
const nnp_kernels& best_kernels() { return nnp_kernels_neon; }
#else
const nnp_kernels& best_kernels() { return nnp_kernels_portable; }
#endif
double measure_peak_gflops() { return 0; }

#endif

}  // namespace nnplay::bench
