// Sizes of the dynamic axes at which a program can run, for tools that make up its inputs.
#pragma once

#include <cstdint>
#include <map>

#include "converter/ir/program/program.h"

namespace nnplay::converter {

/// A value for each symbol of the inputs, by its id. They are the typical values, changed where
/// that makes more of the program's checks hold: a batch that is not the first axis, a signal that
/// must be longer than its window. A model that needs stranger sizes is not helped.
std::map<int, int64_t> example_sizes(const Program& program);

}  // namespace nnplay::converter
