#include "converter/base/limited_run.h"

#include "converter/base/budget.h"
#include "converter/base/error.h"

namespace nnplay::converter {

void run_limited(Player& player, std::span<const TensorView> inputs, std::string_view what) {
  try {
    player.run(inputs, limited_run());
  } catch (const Error& error) {
    refuse_if_stopped(error.code(), what);
    if (error.code() != NNP_OUT_OF_MEMORY || error.bytes_needed() == 0) throw;
    refuse(
        "{} needs at least {} bytes of memory, more than it can have; give smaller inputs, or cut "
        "the model with --outputs",
        what, error.bytes_needed());
  }
}

}  // namespace nnplay::converter
