// The tensors that a player keeps between runs.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "src/run/memories.h"

namespace nnplay::player {

class Segment;

class States {
 public:
  explicit States(const Model& model);

  /// Before a run or a preparation: fills the states that were reset, and sets their symbols.
  void enter(std::span<int64_t> registers, Memories& memories) {
    if (!filled_) fill(memories);
    for (const DynamicAxis& at : dynamic_axes_) registers[at.symbol] = extent(at);
  }
  /// Throws if a failed run has left one half written.
  void check_intact() const {
    if (any_lost_) report_lost();
  }
  /// After a run: takes their new shapes from the symbols.
  void leave(std::span<const int64_t> registers, const Memories& memories) {
    if (!dynamic_axes_.empty()) take_shapes(registers, memories);
  }
  /// After a failure in the program's last segment.
  void lose_those_written_by(const Segment& segment);

  /// Whether the run that left these symbols made an axis with a bound longer.
  bool grow_towards_bounds(std::span<const int64_t> registers) const;
  /// Given the symbols before a run and after it, sets them to where the last such run would start
  /// that the bounds allow. False if there is no further one.
  bool skip_to_last_run(std::span<const int64_t> before, std::span<int64_t> registers) const;

  /// A bounded axis of a state that never has elements. It counts where a stream has got to in the
  /// cycle of its strides, which decides the sizes of a run.
  struct Clock {
    uint32_t symbol;
    int64_t first;
    int64_t last;
  };
  std::optional<Clock> clock() const;

  // As in the C API.
  void reset();
  void trim(Memories& memories);
  const int64_t* shape(uint32_t index) const;
  void read(uint32_t index, void* data, uint64_t byte_size, Memories& memories);
  void restore(uint32_t index, const nnp_tensor* value, Memories& memories);

 private:
  using Extents = std::array<int64_t, kMaxRank>;
  enum class Condition { Unfilled, Held, Lost };

  struct State {
    const nnp_port& port;
    const schema::State& table;
    Extents shape{};
    Condition condition = Condition::Unfilled;

    uint32_t block() const { return Memories::variable_block(table.variable()); }
    int64_t bytes() const;
  };

  struct DynamicAxis {
    uint32_t state;
    uint32_t axis;
    uint32_t symbol;
  };

  int64_t extent(const DynamicAxis& at) const { return states_[at.state].shape[at.axis]; }
  int64_t bound(const DynamicAxis& at) const { return states_[at.state].port.max_shape[at.axis]; }
  bool is_clock(const DynamicAxis& at) const;
  bool is_bounded_cache(const DynamicAxis& at) const {
    return bound(at) < INT64_MAX && !is_clock(at);
  }
  State& checked(uint32_t index);
  void fill(Memories& memories);
  void take_shapes(std::span<const int64_t> registers, const Memories& memories);
  [[noreturn]] void report_lost() const;

  const Model& model_;
  std::vector<State> states_;
  std::vector<DynamicAxis> dynamic_axes_;
  bool filled_ = false;
  bool any_lost_ = false;
};

}  // namespace nnplay::player
