// The limits on counts, which docs/limits.md states. The limit on memory is in budget.h.
#pragma once

#include <cstdint>

#include "src/base/message.h"

namespace nnplay::player {

struct Limit {
  const char* what;
  const char* option;
  const char* flag;
  uint64_t by_default;

  /// `chosen` is the caller's option, in which 0 asks for the default.
  uint64_t most(uint64_t chosen) const { return chosen > 0 ? chosen : by_default; }

  void check(uint64_t count, uint64_t chosen) const {
    if (count <= most(chosen)) return;
    fail(NNP_LIMIT_EXCEEDED, "the model needs more than {} {}; to allow that, raise {} ({})",
         {most(chosen), what, option, flag});
  }
};

inline constexpr Limit kStepLimit = {"steps", "max_steps", "--max-steps", 250'000};
inline constexpr Limit kPortLimit = {"inputs, outputs and states", kStepLimit.option,
                                     kStepLimit.flag, kStepLimit.by_default};
inline constexpr Limit kRegisterLimit = {"registers", "max_registers", "--max-registers",
                                         4'000'000};
inline constexpr Limit kTripLimit = {"loop trips", "max_loop_trips", "--max-loop-trips",
                                     10'000'000};

}  // namespace nnplay::player
