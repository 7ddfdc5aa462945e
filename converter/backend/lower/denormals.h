// Decides which steps compute with denormal numbers.
#pragma once

#include "converter/ir/program/program.h"

namespace nnplay::converter {

/// Sets `keeps_denormals` on each step whose result could show that they were flushed. It must come
/// before planning, while each tensor has a buffer of its own.
void mark_denormal_steps(Program& program);

}  // namespace nnplay::converter
