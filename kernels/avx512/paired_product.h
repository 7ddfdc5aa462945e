// The product that trades a third of its multiplications for additions.
#pragma once

#include "kernels/avx512/paired_rows.h"
#include "kernels/avx512/paired_tiles.h"
#include "kernels/product_kernel.h"

namespace nnplay::avx512 {

int suits_pairing(const nnp_product_shape* shape);
void multiply_paired(const nnp_product* product);
float measure_for_pairing(const float* panels, int64_t k, int64_t n, float* pair_sums);

constexpr nnp_product_tiling kPairedTiling = {.row_multiple = 24,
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
    .least_block_rows = 48,
    .scratch_bytes = sizeof(float) * (kScaledStripFloats + PairedRows::kScratchFloats),
    .multiply = multiply_paired,
    .measure_for_pairing = measure_for_pairing};

}  // namespace nnplay::avx512
