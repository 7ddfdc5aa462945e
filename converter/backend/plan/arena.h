// The arena's planner, which knows only sizes and lifetimes.
#pragma once

#include <vector>

#include "converter/ir/graph/dim.h"

namespace nnplay::converter {

struct Tenant {
  Dim size;
  /// The first and last steps that use it.
  int first = 0;
  int last = 0;
  /// When its size can be worked out, in any unit. Nothing that is known later may lie below it.
  int known_from = 0;
};

/// Offsets at which no two tenants that are alive together overlap, whatever the symbols' values.
///
/// The tenants are first packed at their typical sizes: one by one, the largest first, each in the
/// lowest gap that is free for its whole life. If that wastes room, the tenant that ended up on top
/// moves to the front of the queue, and packing starts again. The best packing then serves only to
/// say who lies above whom: each offset is the highest end among the live tenants below. That is a
/// number in a static model, and an expression otherwise.
std::vector<Dim> arrange_arena(const std::vector<Tenant>& tenants);

/// The largest sum of typical sizes alive at once, which no arrangement can beat.
int64_t most_alive(const std::vector<Tenant>& tenants);

}  // namespace nnplay::converter
