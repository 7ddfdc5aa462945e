// The floating-point mode that a step of the file runs in.
#pragma once

#include <optional>

#include "schema/nnplay_generated.h"
#include "src/platform/cpu.h"

namespace nnplay::player {

/// Nothing for a step that cannot tell, which spares it a change of mode.
std::optional<Denormals> denormals_of(const schema::Step& step);

}  // namespace nnplay::player
