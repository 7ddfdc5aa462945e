// One caller's way through a model: takes the inputs, walks the segments, binding those whose
// sizes have changed, and finds the outputs.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "src/load/model.h"
#include "src/run/inputs.h"
#include "src/run/memories.h"
#include "src/run/outputs.h"
#include "src/run/segment.h"
#include "src/run/states.h"
#include "src/steps/player_seed.h"

namespace nnplay::player {

/// Its functions are those of `nnp_player` in the C API. They throw `Error`.
class Player {
 public:
  /// `pool` is null for one thread.
  Player(std::shared_ptr<const Model> model, std::shared_ptr<ThreadPool> pool,
         const nnp_player_options& options);

  const Machine& machine() const { return machine_; }

  void prepare(InputList inputs);
  void run(InputList inputs, const nnp_run_options& options);
  const nnp_tensor* output(uint32_t index) const { return outputs_.get(index); }

  void reset_states() { states_.reset(); }
  const int64_t* state_shape(uint32_t index) const { return states_.shape(index); }
  void read_state(uint32_t index, void* data, uint64_t byte_size) {
    states_.read(index, data, byte_size, memories_);
  }
  void restore_state(uint32_t index, const nnp_tensor* value) {
    states_.restore(index, value, memories_);
  }

  uint64_t arena_bytes() const { return arena_bytes_; }
  uint64_t memory_bytes() const { return memories_.held_bytes(); }
  void trim();

  const nnp_step_profile* step_profile(uint32_t index);

 private:
  void start();
  /// Binds the segments that a run would enter from this one on, and returns where it stopped: past
  /// the last, unless the way depends on data.
  uint32_t rehearse(uint32_t next);
  /// The same, for as long as there are steps left to bind.
  uint32_t rehearse(uint32_t next, int64_t& steps_left);
  /// Where a rehearsal stopped at a branch on data, reserves what either way will need.
  void rehearse_branches(uint32_t stopped, int& guesses_left);
  /// Puts back the bindings of the next run, after a rehearsal of others.
  void rehearse_again();
  /// After a rehearsal, reserves what the runs will need until a growing state reaches its bound.
  void rehearse_last_run();
  /// Reserves what a run will need wherever a stream's clock stands. It leaves the symbols as the
  /// next run finds them.
  void rehearse_turns_of_clock();
  /// `arena` says whether earlier segments of this run have left anything there.
  Segment& enter(uint32_t index, Memories::Contents arena);
  void bind(Segment& segment, Memories::Contents arena);
  void reserve_scratch(const Needs& needs);
  void unbind();
  /// All but that of the states.
  void release_memory();

  std::shared_ptr<const Model> model_;
  std::shared_ptr<ThreadPool> pool_;
  Machine machine_;
  Memories memories_;
  std::vector<int64_t> registers_;
  /// The first values of the symbols that a run changes.
  Snapshot run_symbols_;
  Inputs inputs_;
  Outputs outputs_;
  States states_;
  std::vector<Segment> segments_;
  PlayerSeed seed_;
  Frame frame_;
  /// The most that any binding has asked for. The scratch is this, then each thread's own.
  int64_t shared_scratch_bytes_ = 0;
  int64_t arena_bytes_ = 0;

  nnp_step_profile profile_ = {};
  std::string profile_description_;
};

}  // namespace nnplay::player
