// What a step is to the player, and what the player offers a step.
//
// A step is made once per player from its table in the file. It is *bound* whenever the sizes
// change: it checks that its operands agree with each other and picks its tiles and its split over
// threads. Then it runs any number of times and trusts what it bound. Neither allocates, and a run
// never reads a register.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "kernels/kernels.h"
#include "schema/nnplay_generated.h"
#include "schema/operands.h"
#include "src/platform/thread_pool.h"
#include "src/steps/tensor.h"

namespace nnplay::player {

/// A step's view of the player while it binds. schema/operands.h names the positions.
class Binder {
 public:
  virtual int read_count() const = 0;
  virtual int argument_count() const = 0;
  virtual Tensor optional_read(operands::Read index) const = 0;
  virtual Tensor optional_write(operands::Write index) const = 0;
  /// These reject the model if the operand or argument is missing.
  Tensor read(operands::Read index) const { return present(optional_read(index)); }
  Tensor write(operands::Write index) const { return present(optional_write(index)); }
  virtual int64_t argument(operands::Argument index) const = 0;

  virtual const nnp_kernels& kernels() const = 0;
  /// The most threads that a run will have. It may shape the split, but never the result's bits.
  virtual int threads() const = 0;
  /// The step's field of that name. The player sets the mode, so few steps need to ask.
  virtual bool keeps_denormals() const { return false; }
  /// Whether x, or y, is a buffer that stays in a near cache, whatever its extents say.
  virtual bool x_is_cached() const { return false; }
  virtual bool y_is_cached() const { return false; }
  /// Asks for scratch on each thread, and for one block that all threads see. Both are 64-byte
  /// aligned, and hold whatever the last step left.
  virtual void need_scratch(int64_t bytes) = 0;
  virtual void need_shared_scratch(int64_t bytes) = 0;
  /// If so, scratch should not shrink as a size grows: a player is prepared for a cache's last run.
  virtual bool has_states() const { return false; }

 protected:
  ~Binder() = default;

 private:
  static Tensor present(const Tensor& tensor) {
    require(static_cast<bool>(tensor), "a step lacks an operand");
    return tensor;
  }
};

class PlayerSeed;

/// Tells a long step that its run is to stop.
class Interrupter {
 public:
  /// Only thread 0 looks at the clock and asks the caller. Once true, it stays so.
  bool stops(int thread) {
    if (thread == 0 && !stopped() && is_due()) stopped_.store(true, std::memory_order_relaxed);
    return stopped();
  }
  bool stopped() const { return stopped_.load(std::memory_order_relaxed); }

 protected:
  ~Interrupter() = default;
  virtual bool is_due() = 0;

 private:
  std::atomic<bool> stopped_ = false;
};

/// A step with fewer operations ends within milliseconds, and need not ask `Frame::stops`.
inline constexpr int64_t kFewFlops = int64_t{1} << 28;

/// A step's view of the player while it runs.
struct Frame {
  const nnp_kernels* kernels;
  std::byte* const* blocks;
  int64_t* registers;
  std::byte* shared_scratch;
  std::byte* thread_scratch;
  int64_t thread_scratch_stride;
  /// Null if this run is on one thread.
  ThreadPool* pool;
  /// For steps that draw random numbers.
  PlayerSeed* seed;
  /// Null if the step must run to its end.
  Interrupter* interrupter;

  template <class T = std::byte>
  T* at(Address address) const {
    return reinterpret_cast<T*>(blocks[address.block] + address.offset);
  }

  template <class T = std::byte>
  T* scratch(int thread) const {
    return reinterpret_cast<T*>(thread_scratch + thread * thread_scratch_stride);
  }

  /// Whether to give up, and leave the results as they are. A task that can take long asks.
  bool stops(int thread) const { return interrupter != nullptr && interrupter->stops(thread); }

  /// Whether it has, so that results may be missing.
  bool stopped() const { return interrupter != nullptr && interrupter->stopped(); }

  /// Calls `work(task, thread)` for each task below `tasks`, and returns when all are done, or the
  /// run `stops`. A single task runs on the spot, so a step that is not worth splitting (under
  /// about 10 us) asks for one. `work` must not throw.
  template <class Work>
  void parallel_for(int64_t tasks, const Work& work) const {
    run_tasks(tasks, &work, [](const void* context, int64_t task, int thread) {
      (*static_cast<const Work*>(context))(task, thread);
    });
  }

  void run_tasks(int64_t tasks, const void* context, ThreadPool::Work work) const;
};

class Step {
 public:
  virtual ~Step() = default;

  /// Throws through `require` if the operands do not fit together.
  virtual void bind(Binder& binder) = 0;
  /// Throws NNP_INVALID_INPUT if the data is at fault, as with an index out of range. The player
  /// adds the nodes' names to the message. Not called if every write is empty.
  virtual void run(const Frame& frame) = 0;

  /// Frees what it keeps from one binding to the next. It is bound again before it runs.
  virtual void trim() {}

  /// For profiles, once bound: the algorithm chosen ("3x3 direct"), to which the player adds the
  /// operands' shapes, and the arithmetic of one run.
  virtual std::string describe() const { return {}; }
  virtual int64_t flops() const { return 0; }
  /// Who runs it, as it is bound.
  virtual schema::Backend backend() const { return schema::Backend::Native; }
};

}  // namespace nnplay::player
