// Joining the steps of neighbouring convolutions.
#pragma once

#include "converter/ir/program/program.h"

namespace nnplay::converter {

/// Makes one step of each pointwise convolution and the depthwise one that alone reads it, where
/// that is faster.
void fuse_chains(Program& program);

}  // namespace nnplay::converter
