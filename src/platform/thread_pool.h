// The threads that a run's steps are split over.
#pragma once

#include <cstdint>
#include <memory>

namespace nnplay::player {

/// Workers wake once for a run, spin briefly between its steps, and sleep after it.
class ThreadPool {
 public:
  using Work = void (*)(const void* context, int64_t task, int thread);

  /// `threads` counts the caller. With more `teams`, so many runs can each have that many at once.
  /// The others start when they are first needed.
  explicit ThreadPool(int threads, int teams = 1);
  ~ThreadPool();

  int threads() const;

  /// Takes a team for one run, and returns it. Null if other runs have all, or if this process is a
  /// forked child, in which the workers do not exist.
  ThreadPool* try_acquire();
  void release();

  /// Calls `work` for each task below `tasks`. The caller is thread 0. Each thread starts on its
  /// own contiguous share, which keeps data in its cache from step to step, and then helps the
  /// others. Workers treat denormals as the caller does. If it must wait for them, it calls `idle`
  /// now and then, unless that is null.
  void run(int64_t tasks, const void* context, Work work, void (*idle)(const void* context));

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace nnplay::player
