// The run-time guard of the fast algorithms: which inputs they may be trusted with.
//
// A fast algorithm mixes the inputs of several outputs, a tile, so its rounding errors follow the
// largest magnitude in the tile. docs/accuracy.md promises errors that follow the largest one in
// each output's own window. Where the two are far apart, the output is computed directly. The
// verdict depends on the tile's data alone, so the number of threads cannot change it.
#pragma once

#include <cmath>
#include <cstdint>

namespace nnplay::player {

/// The error allowed, over the largest |x| in an output's window times the sum of its |w|.
inline constexpr float kPromisedError = 1e-4F;

/// Whether a tile of this magnitude is finite, and so far from both ends of float32's range that no
/// transform of it overflows or underflows.
inline bool is_moderate(float magnitude) { return magnitude >= 0x1p-64F && magnitude <= 0x1p64F; }

/// The least share of a tile's magnitude that a window must reach, in a layer that sums so many
/// channels. Multiply it by how many times the algorithm magnifies that output's rounding errors.
inline float least_share(int64_t channels) {
  // The worst error in 100,000 simulated outputs, with every input at the tile's magnitude, in
  // roundings of the sum of |w|. The errors of many channels partly cancel.
  const float roundings = 1 + 3 / std::sqrt(static_cast<float>(channels));
  return roundings * 0x1p-24F / kPromisedError;
}

}  // namespace nnplay::player
