// Joins neighbouring instructions of a `map` step into one call, which saves a pass and changes no
// bit.
#pragma once

#include <vector>

#include "src/steps/elementwise/map_call.h"

namespace nnplay::player {

using MapCode = std::vector<MapInstruction>;

/// The one instruction from `first` on that reads what `slot` holds there, or else the code's end.
MapCode::iterator sole_reader(MapCode& code, MapCode::iterator first, size_t slot);

/// Uses the fused functions of kernels/map.h, where the set has them. `code` has been checked.
void fuse_pairs(const nnp_kernels& kernels, MapCode& code, bool in_bytes);

}  // namespace nnplay::player
