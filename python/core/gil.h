// Lets other Python threads run, and signal handlers too, while native code works.
#pragma once

#include <chrono>
#include <exception>

#include "python/core/bindings.h"

namespace nnplay::python {

/// The calling thread's hold on the GIL. It has it when this is made, and again when it is gone.
class Gil {
 public:
  using Clock = std::chrono::steady_clock;

  Gil() = default;
  Gil(const Gil&) = delete;
  ~Gil() { acquire(); }

  /// Each does nothing if the GIL is released, or held, already.
  void release();
  void acquire();

  Clock::duration elapsed() const { return Clock::now() - start_; }

  /// To be called often from long work. Releases the GIL once the work has proved not to be brief,
  /// and runs Python's signal handlers now and then. Returns whether one has raised.
  bool attend() noexcept;
  /// Throws what that handler raised, if any has.
  void rethrow_interruption() const;

  /// Work that is done sooner keeps the GIL. Handing it over and getting it back would take longer
  /// than that, and up to 5 ms if another thread is busy.
  static constexpr std::chrono::microseconds kBrief{20};

 private:
  /// Rare enough that waiting for the GIL costs a run little, and quick to someone at a keyboard.
  static constexpr std::chrono::milliseconds kSignalInterval{100};

  void handle_signals();

  PyThreadState* released_ = nullptr;
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_signal_check_ = start_ + kSignalInterval;
  std::exception_ptr interruption_;
};

/// Returns what `work` does, which runs without the GIL.
template <class Work>
auto without_gil(const Work& work) {
  Gil gil;
  gil.release();
  return work();
}

}  // namespace nnplay::python
