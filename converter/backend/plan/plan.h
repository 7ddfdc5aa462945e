// Planning: deciding which buffers share memory, and where each lies in the arena.
#pragma once

#include "converter/ir/program/program.h"

namespace nnplay::converter {

/// In bytes, at typical sizes.
struct PlanSummary {
  int64_t arena_bytes = 0;
  /// The largest sum of buffers alive at once.
  int64_t live_bytes = 0;
};

PlanSummary plan(Program& program);

/// The steps, counted through all segments, from a buffer's first use to its last.
struct Lifetime {
  int first = -1;
  int last = -1;
  /// The segment of the first.
  int segment = 0;
};

/// For each buffer. One that a loop uses but does not make lives until the loop ends, and an output
/// until after the last step.
std::vector<Lifetime> lifetimes_of(const Program& program);

/// Drops the copies of a Concat whose sources can be written straight into their places.
void place_parts(Program& program);

/// Drops the copy into a state whose new value is first written after its old one is last read.
void update_states_in_place(Program& program);

/// Lets an element-wise step write over an input that nothing needs afterwards.
void overwrite_dead_inputs(Program& program);

}  // namespace nnplay::converter
