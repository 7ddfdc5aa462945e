// The self-test: a program that runs the generated network and compares it with the player.
#pragma once

#include "converter/codegen/unit.h"
#include "nnplay/converter.hpp"

namespace nnplay::converter::codegen {

/// Without `samples`, the inputs are made from a seed.
void write_self_test(const Unit& unit, const Interface& interface, const Samples& samples,
                     const Sink& sink);

}  // namespace nnplay::converter::codegen
