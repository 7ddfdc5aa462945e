// The one step that needs more than its table: the layer that the caller supplied.
#pragma once

#include "schema/layer.h"
#include "src/steps/step.h"

namespace nnplay::player {

/// If `layers` lack the one that it names, the step can be bound but fails when it runs.
std::unique_ptr<Step> make_external_step(const schema::Step& table, Layers layers);

}  // namespace nnplay::player
