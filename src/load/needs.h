// What a step needs of a player that may have been built only for certain files.
#pragma once

#include <cstdint>

#include "schema/nnplay_generated.h"

namespace nnplay::player {

/// The parts of kernels/parts.h that the step may use, at any size and on any CPU. Its operation
/// must be present.
uint32_t parts_needed(const schema::Step& step);

}  // namespace nnplay::player
