// Measures a model's latency and the process's memory.
#include "cli/model/timing.h"

#include <sys/resource.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <random>
#include <string>
#include <vector>

namespace nnplay::cli {
namespace {

constexpr int64_t kMinRuns = 3;
// Beyond this many runs a uniform sample is kept, or a tiny model's peak memory would be its times.
constexpr size_t kMaxSamples = 1 << 15;

/// By nearest rank.
double quantile(const std::vector<double>& sorted, double share) {
  return sorted[static_cast<size_t>(std::ceil(share * sorted.size())) - 1];
}

}  // namespace

Latency measure_latency(double seconds, const std::function<void()>& run,
                        const std::function<void()>& set_up) {
  Latency latency{.min_us = INFINITY};
  std::vector<double> samples;
  std::mt19937_64 random;
  for (const Stopwatch total; latency.runs < kMinRuns || total.microseconds() < seconds * 1e6;) {
    if (set_up) set_up();
    const Stopwatch watch;
    run();
    const double time = watch.microseconds();
    ++latency.runs;
    latency.min_us = std::min(latency.min_us, time);
    if (samples.size() < kMaxSamples) {
      samples.push_back(time);
    } else if (const size_t slot = random() % latency.runs; slot < kMaxSamples) {
      samples[slot] = time;
    }
  }
  std::sort(samples.begin(), samples.end());
  latency.median_us = quantile(samples, 0.5);
  latency.p99_us = quantile(samples, 0.99);
  return latency;
}

uint64_t peak_rss_bytes() {
  // Linux's getrusage counts the parent's memory too, from before the exec.
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (uint64_t kibibytes = 0; word == "VmHWM:" && status >> kibibytes) return kibibytes * 1024;
  }
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss * 1024;
}

}  // namespace nnplay::cli
