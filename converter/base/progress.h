// How a conversion tells its caller of its progress, which is also the caller's chance to end it.
#pragma once

#include <chrono>
#include <cstdint>
#include <exception>
#include <functional>
#include <string_view>

namespace nnplay::converter {

/// While it lives, this thread's reports go to `listener`, which may be empty.
class ProgressInForce {
 public:
  using Listener = std::function<void(std::string_view stage, double fraction)>;

  explicit ProgressInForce(const Listener& listener);
  ProgressInForce(const ProgressInForce&) = delete;
  ProgressInForce& operator=(const ProgressInForce&) = delete;
  ~ProgressInForce();

  static void report(const char* stage, double fraction = 0);
  /// Repeats the last report if that is some time ago. Long loops call it, and it may throw.
  static void heartbeat();

  /// The heartbeat as a run's `should_stop`. What it would throw waits for `rethrow_from_run`.
  static int32_t stops_run(void* unused) noexcept;
  static void rethrow_from_run();

 private:
  const Listener& listener_;
  ProgressInForce* outer_;
  const char* stage_ = nullptr;
  double fraction_ = 0;
  std::chrono::steady_clock::time_point next_beat_;
  std::exception_ptr thrown_in_run_;
};

}  // namespace nnplay::converter
