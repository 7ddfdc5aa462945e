// What a caller may ask of one run besides its answer: to be stoppable, and to be timed.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "src/base/message.h"
#include "src/platform/cpu.h"
#include "src/steps/step.h"

namespace nnplay::player {

class RunMonitor final : public Interrupter {
 public:
  /// The caller's `should_stop` runs with denormals kept, which it sets in `mode` meanwhile.
  RunMonitor(const nnp_run_options& options, FloatMode& mode)
      : options_(options), mode_(mode), start_ns_(options.timeout_us > 0 ? now_ns() : 0) {}

  static uint64_t now_ns() {
    const auto now = std::chrono::steady_clock::now().time_since_epoch();
    return std::chrono::duration_cast<std::chrono::nanoseconds>(now).count();
  }

  bool profiling() const { return options_.profile != 0; }
  bool can_stop() const {
    return options_.cancel != nullptr || options_.timeout_us > 0 || options_.should_stop != nullptr;
  }
  /// If not, the steps can run back to back.
  bool active() const { return profiling() || can_stop(); }

  /// Throws why the run has stopped.
  [[noreturn]] void fail_as_stopped() const {
    if (is_cancelled_) fail(NNP_CANCELLED, "the run was cancelled");
    fail(NNP_DEADLINE_EXCEEDED,
         "the run was stopped at its timeout of {} us; to allow more, raise timeout_us "
         "(--max-run-seconds)",
         {options_.timeout_us});
  }

 private:
  bool is_due() override {
    is_cancelled_ =
        options_.cancel != nullptr && __atomic_load_n(options_.cancel, __ATOMIC_RELAXED) != 0;
    if (!is_cancelled_ && options_.should_stop != nullptr) {
      const Denormals denormals = mode_.denormals();
      mode_.set(Denormals::Kept);
      is_cancelled_ = options_.should_stop(options_.stop_context) != 0;
      mode_.set(denormals);
    }
    return is_cancelled_ ||
           (options_.timeout_us > 0 && (now_ns() - start_ns_) / 1000 >= options_.timeout_us);
  }

  const nnp_run_options& options_;
  FloatMode& mode_;
  uint64_t start_ns_;
  bool is_cancelled_ = false;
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
