// Winograd's input transform, which turns a block's inputs into one matrix for each point.
#pragma once

#include "src/steps/winograd/layer.h"

namespace nnplay::player {

/// `scratch` has kPassChannels zeros, and then room for a half-transformed tile. `magnitudes` is
/// null, or gets the largest of each input.
void transform_inputs(const WinogradLayer& layer, const Frame& frame, int64_t first, int64_t count,
                      PointMatrices inputs, float* scratch, float* magnitudes);

/// Where the inputs of fused points have a tile, from a multiple of their chunks' channels on.
inline int64_t fused_offset(const WinogradLayer& layer, int64_t tile, int64_t channel) {
  static_assert(NNP_FUSED_CHANNELS == kPassChannels);
  const int64_t chunks = (layer.channels + kPassChannels - 1) / kPassChannels;
  return (tile / NNP_FUSED_TILES * chunks + channel / kPassChannels) * NNP_FUSED_CHUNK_STRIDE +
         tile % NNP_FUSED_TILES * kPassChannels;
}

/// Of the corner of some inputs, be that inside x or not.
inline int64_t x_offset(const WinogradLayer& layer, const Corner& at) {
  return at.n * layer.x_batch_stride + at.d * layer.geometry.d().x_stride +
         at.h * layer.geometry.h().x_stride + at.w * layer.geometry.w().x_stride;
}

}  // namespace nnplay::player
