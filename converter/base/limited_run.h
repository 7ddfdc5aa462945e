// A run of a whole model that the converter makes: to calibrate, measure, verify or record a test.
#pragma once

#include <span>
#include <string_view>

#include "nnplay/nnplay.hpp"

namespace nnplay::converter {

/// Runs under the conversion's limits. Where time or memory is short, it refuses `what` with a
/// remedy that a conversion has, since the player's own messages name the options of `nnplay run`.
/// Any other Error passes through.
void run_limited(Player& player, std::span<const TensorView> inputs, std::string_view what);

}  // namespace nnplay::converter
