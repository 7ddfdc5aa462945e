// Copies between the player's layouts and the dense ones that the plug-in takes.
#pragma once

#include "src/onednn/pieces.h"

namespace nnplay::player::onednn {

/// Between a box of `image`, which starts at `start`, and a dense copy of it.
void gather(const nnp_kernels& kernels, const Box& box, const Tensor& image, const float* start,
            float* dense);
void scatter(const nnp_kernels& kernels, const Box& box, const Tensor& image, const float* dense,
             float* start);

/// Makes a plain matrix of the columns that are the channels of `y`, from the layer's packed
/// weights or bias, which have `rows`.
void unpack(const nnp_kernels& kernels, const Layer& layer, const Box& y, int64_t rows,
            const float* packed, float* plain);

}  // namespace nnplay::player::onednn
