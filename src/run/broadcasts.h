// A broadcast takes no memory, so the memory limit does not bound the work of a step that goes
// through one. It could take hours, and nothing can stop a step. These checks bound that work.
#pragma once

#include "src/platform/budget.h"
#include "src/steps/step.h"

namespace nnplay::player {

/// Refuses a write that has more elements than places. Refuses a broadcast that the step would go
/// through to make a smaller result, if there would not be the memory to store it.
void check_broadcasts(const schema::Step& step, const Binder& binder, Budget& budget);

}  // namespace nnplay::player
