#include "src/steps/player_seed.h"

#include "kernels/portable/selection.h"
#include "schema/fields.h"
#include "src/platform/process.h"

namespace nnplay::player {
namespace {

bool mixes_player_seed(const schema::Program& program) {
  for (const schema::Segment* segment : *program.segments()) {
    for (const schema::Step* step : items(segment->steps())) {
      const schema::Random* random = step->operation_as_Random();
      if (random != nullptr && random->mixes_player_seed()) return true;
    }
  }
  return false;
}

}  // namespace

[[gnu::cold]] PlayerSeed::PlayerSeed(const schema::Program& program,
                                     const nnp_player_options& options)
    : seed_(options.seed),
      stream_(options.seed_stream),
      from_system_(options.seed == 0 && options.has_seed == 0 && mixes_player_seed(program)) {
  if (!from_system_) return;
  fork_generation_ = fork_generation();
  seed_ = system_entropy();
}

uint64_t PlayerSeed::offset_for(const schema::Random& step) {
  if (from_system_ && fork_generation_ != fork_generation()) {
    fork_generation_ = fork_generation();
    seed_ = system_entropy();
  }
  return nnp_mix_bits(nnp_mix_bits(step.mixes_player_seed() ? seed_ : 0) + stream_);
}

}  // namespace nnplay::player
