// What a caller may ask of one run besides its answer: to be stoppable, and to be timed.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "src/base/message.h"

namespace nnplay::player {

class RunMonitor {
 public:
  explicit RunMonitor(const nnp_run_options& options)
      : options_(options), start_ns_(options.timeout_us > 0 ? now_ns() : 0) {}

  static uint64_t now_ns() {
    const auto now = std::chrono::steady_clock::now().time_since_epoch();
    return std::chrono::duration_cast<std::chrono::nanoseconds>(now).count();
  }

  bool profiling() const { return options_.profile != 0; }
  /// Whether `stop_if_asked` runs the caller's code.
  bool calls_back() const { return options_.should_stop != nullptr; }
  /// If not, the steps can run back to back.
  bool active() const {
    return profiling() || options_.cancel != nullptr || options_.timeout_us > 0 || calls_back();
  }

  void stop_if_asked() const {
    if ((options_.cancel != nullptr && __atomic_load_n(options_.cancel, __ATOMIC_RELAXED) != 0) ||
        (options_.should_stop != nullptr && options_.should_stop(options_.stop_context) != 0)) {
      fail(NNP_CANCELLED, "the run was cancelled");
    }
    if (options_.timeout_us > 0 && (now_ns() - start_ns_) / 1000 >= options_.timeout_us) {
      fail(NNP_DEADLINE_EXCEEDED,
           "the run was stopped at its timeout of {} us; to allow more, raise timeout_us "
           "(--max-run-seconds)",
           {options_.timeout_us});
    }
  }

 private:
  const nnp_run_options& options_;
  uint64_t start_ns_;
};

/// One step's totals over the profiled runs.
struct StepTimes {
  uint64_t calls = 0;
  uint64_t total_ns = 0;
  uint64_t min_ns = 0;

  void add(uint64_t ns) {
    min_ns = calls == 0 ? ns : std::min(min_ns, ns);
    total_ns += ns;
    ++calls;
  }
};

}  // namespace nnplay::player
