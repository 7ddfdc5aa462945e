// The outputs of a run, as the caller sees them.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "src/run/memories.h"
#include "src/run/registers.h"
#include "src/run/segment.h"
#include "src/steps/step.h"

namespace nnplay::player {

class Outputs {
 public:
  explicit Outputs(const Model& model);

  /// Null if it is not known.
  const nnp_tensor* get(uint32_t index) const;

  /// Withdraws the last run's outputs.
  void hide() { known_ = Known::Nothing; }
  /// The same, when the memories may have shrunk under them.
  void unbind();

  /// Finds the outputs when the program has ended: with their data after a run, or without it.
  void publish(std::span<const int64_t> registers, const Memories& memories, bool with_data);
  /// Before the segment that ends the run, once that is bound: asks the caller where to write those
  /// that it alone makes.
  void place(const nnp_run_options& options, const Segment& last,
             std::span<const int64_t> registers, Memories& memories);
  /// Before a run or a rehearsal.
  void unplace(Memories& memories) {
    if (std::exchange(are_placed_, false)) memories.unplace_outputs();
  }
  /// For a program that could not be followed to its end without data.
  void publish_fixed_shapes();

  /// Fills all of the caller's buffers, or none.
  void copy_to(std::span<const nnp_buffer* const> buffers) const;

 private:
  enum class Known { Nothing, FixedShapes, Everything };

  struct Output {
    Tensor place;
    nnp_tensor view;
  };

  void bind(std::span<const int64_t> registers, const Memories& memories);

  const Model& model_;
  std::vector<Output> outputs_;
  /// The registers of the outputs' operands when they were bound.
  Snapshot sizes_;
  /// The last segment's, with the outputs' own operands.
  std::vector<ByteRange> reaches_;
  bool are_placed_ = false;
  bool bound_ = false;
  Known known_ = Known::Nothing;
};

}  // namespace nnplay::player
