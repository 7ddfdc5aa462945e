// For --optimize size: keeps in the file the narrow form that float32 weights came from.
#pragma once

#include "converter/lower/program.h"

namespace nnplay::converter {

/// Stores float32 weights as bytes or as 16-bit floats wherever that loses nothing, and adds a step
/// that widens them into the arena before each use. No result changes by a bit.
void narrow_weights(Program& program);

}  // namespace nnplay::converter
