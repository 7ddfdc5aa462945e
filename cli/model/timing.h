// Measures a model's latency and the process's memory.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>

namespace nnplay::cli {

class Stopwatch {
 public:
  double microseconds() const {
    return std::chrono::duration<double, std::micro>(Clock::now() - start_).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

struct Latency {
  int64_t runs = 0;
  double min_us = 0;
  double median_us = 0;
  double p99_us = 0;
};

/// Calls `run` again and again for about `seconds`, and at least three times. `set_up` comes
/// before each, and is not timed.
Latency measure_latency(double seconds, const std::function<void()>& run,
                        const std::function<void()>& set_up = {});

/// The most memory that this program has had resident.
uint64_t peak_rss_bytes();

}  // namespace nnplay::cli
