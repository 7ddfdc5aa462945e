// The product that trades a third of its multiplications for additions.
#pragma once

#include "kernels/product_kernel.h"
#include "schema/pairing.h"

namespace nnplay::avx512 {

/// The floats of a row's copy. The spare line keeps a tile's rows in different sets of the cache.
inline constexpr int64_t kPairedRowFloats = NNP_PAIRING_DEPTH + 16;

int suits_pairing(const nnp_product_shape* shape);
void multiply_paired(const nnp_product* product);

constexpr nnp_product_tiling kPairedTiling = {.row_multiple = 6,
                                              .block_bytes = 620 << 10,
                                              .pass_depth = NNP_PAIRING_DEPTH,
                                              .multiply_ns = 0.015,
                                              .weight_ns = 0.1,
                                              .copies_rows = 1};

constexpr nnp_product_kernel kPairedKernel = {
    .name = "paired",
    .formats = 1 << NNP_WEIGHTS_FLOAT32,
    .suits = suits_pairing,
    .tiling = &kPairedTiling,
    .scratch_bytes = sizeof(float) * NNP_PRODUCT_MOST_ROWS * kPairedRowFloats,
    .multiply = multiply_paired};

}  // namespace nnplay::avx512
