// --fit: brings pictures of any size to the network's.
#pragma once

#include "converter/ir/builder/builder.h"
#include "nnplay/nnplay.h"

namespace nnplay::converter {

/// Resizes uint8 `pictures` [batch, rows, columns, channels] to float32 ones of `height` by
/// `width`. For a letterbox one of those may come out smaller, and is left for `centred` to fill.
/// Each element counts as a square of `pixels` by `pixels`.
Value resized(Value pictures, nnp_fit fit, int64_t height, int64_t width, int pixels = 1);

/// Puts the pictures in the middle of a border, which is one value or one for each channel.
Value centred(Value pictures, int64_t height, int64_t width, Value border);

}  // namespace nnplay::converter
