// The checks on a program that need no sizes, made once when it is loaded.
#pragma once

#include <cstddef>
#include <span>

#include "nnplay/nnplay.h"
#include "schema/nnplay_generated.h"

namespace nnplay::player {

/// Afterwards every index in the program (of a register, axis, input, variable or node name) can be
/// trusted, and every step's kind is known. A step's own parameters are checked as it is made.
const schema::Program& verify_program(std::span<const std::byte> bytes,
                                      const nnp_load_options& options);

}  // namespace nnplay::player
