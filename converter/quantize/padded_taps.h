// Convolutions with many taps in the padding, which the player leaves out.
#pragma once

#include "converter/ir/graph/graph.h"

namespace nnplay::converter {

/// About what part of a convolution's taps lie inside the image, at its typical size. 1 unless so
/// many lie outside that they are left out.
double live_share(const Node& conv);

/// For such a convolution: a block of Int16 weights that divides each tap, so that those can be
/// left out too. Otherwise 0.
int64_t block_within_taps(const Node& layer);

}  // namespace nnplay::converter
