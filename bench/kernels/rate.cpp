// Finds the best kernel set and the core's peak rate.
#include "bench/kernels/rate.h"

#include <algorithm>

#include "kernels/sets.h"

namespace nnplay::bench {

const nnp_kernels& best_kernels() {
  return *std::ranges::find_if(kKernelTables, [](const KernelTable& table) {
            return table.runs_here();
          })->kernels;
}

#if defined(__x86_64__)

namespace {

/// Independent chains, so that no multiplier waits for a result.
constexpr int kChains = 12;

template <int kLanes>
void multiply_add(int64_t trips) {
  asm volatile(
      "vzeroall\n"
      "1:\n"
      ".irp i, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11\n"
      ".if %c1 == 16\n"
      "vfmadd231ps %%zmm12, %%zmm13, %%zmm\\i\n"
      ".else\n"
      "vfmadd231ps %%ymm12, %%ymm13, %%ymm\\i\n"
      ".endif\n"
      ".endr\n"
      "dec %0\n"
      "jnz 1b\n"
      "vzeroupper"
      : "+r"(trips)
      : "n"(kLanes)
      : "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9",
        "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");
}

}  // namespace

double measure_peak_gflops() {
  if (!cpu_features().avx2) return 0;
  const bool wide = cpu_features().avx512;
  const double flops_per_trip = 2.0 * kChains * (wide ? 16 : 8);
  constexpr int64_t kTrips = 200'000;
  constexpr int kRounds = 5;
  double best = 0;
  for (int round = 0; round < kRounds; ++round) {
    const auto start = std::chrono::steady_clock::now();
    wide ? multiply_add<16>(kTrips) : multiply_add<8>(kTrips);
    const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
    best = std::max(best, flops_per_trip * kTrips / time.count());
  }
  return best;
}

#else

double measure_peak_gflops() { return 0; }

#endif

}  // namespace nnplay::bench
