// One player's copy of a segment: its steps, and the sizes that they are bound to.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "src/platform/cpu.h"
#include "src/run/memories.h"
#include "src/run/operand.h"
#include "src/run/registers.h"
#include "src/run/run_monitor.h"
#include "src/steps/step.h"

namespace nnplay::player {

/// The memory that a binding asks for, in bytes.
struct Needs {
  int64_t arena = 0;
  int64_t thread_scratch = 0;
  int64_t shared_scratch = 0;
};

/// What steps are bound for.
struct Machine {
  const nnp_kernels& kernels;
  int threads;
};

class Segment {
 public:
  /// `first_step` is the number of its first step among the model's.
  Segment(const Model& model, const schema::Segment& table, uint32_t first_step, Budget& budget);

  /// If it is bound for these symbols, puts back what its code computed from them.
  bool resume(std::span<int64_t> registers) const {
    if (!bound_ || !symbols_.matches(registers)) return false;
    results_.restore(registers);
    return true;
  }

  /// Grows the variables. The caller must provide `needs()`, or else unbind the segment.
  void bind(const Machine& machine, std::span<int64_t> registers, Memories& memories);
  void unbind() { bound_ = false; }
  /// Of an unbound segment: frees what its steps have kept.
  void trim();
  int64_t step_count() const { return std::ssize(steps_); }
  const Needs& needs() const { return needs_; }

  /// For the last segment: once a step has overwritten a state, a run is no longer stopped, since
  /// that state would be lost.
  void find_point_of_no_return();

  /// Whether the run ends with it, whatever the data.
  bool ends_run() const {
    return next_ == otherwise_ && next_ >= model_.program().segments()->size();
  }
  /// If it `ends_run`, for each output: how far the operands that are marked as lying in it reach,
  /// as its steps are bound.
  std::span<const ByteRange> reaches() const { return reaches_; }

  /// Leaves `mode` as its last step wanted it.
  void run(Frame& frame, RunMonitor& monitor, FloatMode& mode);
  /// After a run that failed, whether a step that writes to this variable had begun.
  bool has_written(uint32_t variable) const;

  /// Makes the moves, and returns the number of the next segment.
  uint32_t leave(std::span<int64_t> registers) {
    const uint32_t next = registers[condition_] != 0 ? next_ : otherwise_;
    for (Move& move : moves_) move.value = registers[move.from];
    for (const Move& move : moves_) registers[move.to] = move.value;
    return next;
  }

  /// Whether a loop jumps back to it, so that each entry begins a trip.
  bool heads_loop() const { return heads_loop_; }
  void mark_as_loop_head() { heads_loop_ = true; }

  /// Whether what follows it depends on data.
  bool loads_registers() const { return loads_registers_; }

  uint32_t first_step() const { return first_step_; }
  /// Of the step with this number among the model's. The result points to `description`.
  nnp_step_profile profile(uint32_t step, std::string& description) const;

 private:
  /// All that the run loop reads of a step.
  struct Call {
    Step* step;
    uint32_t index;
    /// Absent if the step cannot tell.
    std::optional<Denormals> denormals;
  };

  struct Move {
    uint32_t to;
    uint32_t from;
    int64_t value;
  };

  /// What a step was last bound for.
  struct Binding {
    /// All that its operands and arguments are made of.
    Snapshot registers;
    bool has_effect = false;
    /// The reach of a marked operand is measured anew each time.
    bool lies_in_output = false;
  };

  /// If `was_bound`, only those whose registers have changed. A decoder's length changes with each
  /// token, but most of its steps do not depend on that.
  void bind_steps(const Machine& machine, const OperandScope& scope, Budget& budget,
                  bool was_bound);
  void run_monitored(Frame& frame, RunMonitor& monitor, FloatMode& mode);
  [[noreturn]] void blame(uint32_t index, const Error& error) const;

  const Model& model_;
  const schema::Segment& table_;
  uint32_t first_step_;
  uint32_t condition_;
  uint32_t next_;
  uint32_t otherwise_;
  bool loads_registers_ = false;
  bool heads_loop_ = false;
  uint32_t point_of_no_return_ = UINT32_MAX;
  std::vector<Move> moves_;
  std::vector<std::unique_ptr<Step>> steps_;
  std::vector<StepTimes> times_;
  /// Empty unless the model has states: other sizes seldom change alone.
  std::vector<Binding> bindings_;

  bool bound_ = false;
  bool weights_populated_ = false;
  Snapshot symbols_;
  Snapshot results_;
  Needs needs_;
  std::vector<ByteRange> reaches_;
  /// The steps that have something to write.
  std::vector<Call> calls_;
  /// How many steps the last run may have begun.
  uint32_t begun_ = 0;
};

}  // namespace nnplay::player
