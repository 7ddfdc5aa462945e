// The operators of resize.cpp, for the table in resampling.cpp.
#pragma once

#include "converter/import/expansion/call.h"

namespace nnplay::converter {

/// The weight of a tap that only fills a table, and repeats a pixel that counts. It vanishes in the
/// rounding of even a double, whereas a weight of zero would make NaN of an infinity.
inline constexpr double kIdleWeight = 0x1p-64;

/// Resize, and Upsample, which was its name before opset 10.
Results resize(const Call& call);

}  // namespace nnplay::converter
