// The threads that a run's steps are split over.
#pragma once

#include <cstdint>
#include <memory>

namespace nnplay::player {

/// Workers wake once for a run, spin briefly between its steps, and sleep after it.
class ThreadPool {
 public:
  using Work = void (*)(const void* context, int64_t task, int thread);

  /// `threads` counts the caller.
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int threads() const;

  /// Takes the pool for one run. False if another run has it, or if this process is a forked child,
  /// in which the workers do not exist.
  bool try_acquire();
  void release();

  /// Calls `work` for each task below `tasks`. The caller is thread 0. Each thread starts on its
  /// own contiguous share, which keeps data in its cache from step to step, and then helps the
  /// others. Workers treat denormals as the caller does.
  void run(int64_t tasks, const void* context, Work work);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace nnplay::player
