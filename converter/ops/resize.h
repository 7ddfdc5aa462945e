// The operators of resize.cpp, for the table in resampling.cpp.
#pragma once

#include "converter/ops/call.h"

namespace nnplay::converter {

/// Resize, and Upsample, which was its name before opset 10.
Results resize(const Call& call);

}  // namespace nnplay::converter
