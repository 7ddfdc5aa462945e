// Computes a line of a Winograd tile directly, where the guard does not trust the fast path.
#pragma once

#include "kernels/epilogue.h"
#include "src/steps/winograd/layer.h"

namespace nnplay::player {

/// Computes a slab's `columns` outputs, from `column` on, for each pixel in a line. `zeros` has one
/// for each channel.
void compute_line(const WinogradLayer& layer, const Frame& frame, const Corner& at, int line,
                  int64_t column, int64_t columns, const nnp_epilogue& epilogue,
                  const float* zeros);

}  // namespace nnplay::player
