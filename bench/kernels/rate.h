// Reports a kernel's speed in GFLOP/s and as a share of what the core can do at that moment.
#pragma once

#include <benchmark/benchmark.h>

#include <chrono>
#include <cstdint>

#include "kernels/kernels.h"

namespace nnplay::bench {

/// The set that a player would choose on this CPU.
const nnp_kernels& best_kernels();

/// Times multiply-adds on registers alone, for some milliseconds. 0 where that is not implemented.
double measure_peak_gflops();

/// Runs `call`, which does `flops` of arithmetic, as the benchmark's loop.
template <class Call>
void measure_rate(benchmark::State& state, int64_t flops, const Call& call) {
  const auto start = std::chrono::steady_clock::now();
  while (state.KeepRunning()) call();
  const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
  const double gflops = static_cast<double>(flops) * state.iterations() / time.count();
  state.counters["GFLOP/s"] = gflops;
  // Measured anew each time, since a core's clock drifts.
  if (const double peak = measure_peak_gflops(); peak > 0) {
    state.counters["%peak"] = 100 * gflops / peak;
  }
}

}  // namespace nnplay::bench
