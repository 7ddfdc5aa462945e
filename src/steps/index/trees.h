// What the loader asks of the Trees step.
#pragma once

#include "schema/nnplay_generated.h"

namespace nnplay::player {

/// Rejects a cycle, and an index that is out of range. The step's walks trust this. Returns how
/// many items it has looked at.
int64_t check_trees(const schema::Trees& trees);

}  // namespace nnplay::player
