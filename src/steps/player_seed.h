// What a player adds to the seeds of its Random steps. docs/format.md has the formula.
#pragma once

#include <cstdint>

#include "nnplay/nnplay.h"
#include "schema/nnplay_generated.h"

namespace nnplay::player {

class PlayerSeed {
 public:
  /// Without a seed in the options, takes one from the system if the program has a use for it.
  PlayerSeed(const schema::Program& program, const nnp_player_options& options);

  /// A seed from the system is replaced in the child of a fork, or both would draw the same.
  uint64_t offset_for(const schema::Random& step);

 private:
  uint64_t seed_;
  uint32_t stream_;
  bool from_system_;
  uint32_t fork_generation_ = 0;
};

}  // namespace nnplay::player
