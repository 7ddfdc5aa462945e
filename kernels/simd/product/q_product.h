// The products of schema/q_blocks.h: rows of bytes times weights of 4 or 8 bits, block by block.
#pragma once

#include "kernels/product_kernel.h"

namespace nnplay::NNP_ISA {

/// Some terms of a row, rounded to bytes.
struct RowBlock {
  int8_t codes[NNP_Q_BLOCK];
  /// What a code stands for. With weights of 4 bits, that times `kFloatStart`.
  float scale;
  /// What each column's integer sum starts at, to cancel all that the instructions add to it.
  int32_t start;
  /// The sum of what the codes stand for, which the weights' zeros multiply.
  float total;
};

/// The rows of one pass stay in L2.
inline constexpr int64_t kQPassDepth = 2048;
/// No set takes more columns at once.
inline constexpr int64_t kMostQColumns = int64_t{2} * NNP_PANEL_WIDTH;

int suits_q(const nnp_product_shape* shape);
void multiply_q(const nnp_product* product);
/// With the CPU's dot product of bytes.
int suits_q_dots(const nnp_product_shape* shape);
void multiply_q_by_dots(const nnp_product* product);
#if defined(__AVX512F__)
/// With that and Winograd's inner product: see avx512/paired_product.cpp. In integers it is exact.
int pairs_q_dots(const nnp_product_shape* shape);
void multiply_q4_in_pairs(const nnp_product* product);
#endif

constexpr nnp_product_tiling kQTiling = {.row_multiple = 4,
                                         .block_bytes = 1 << 20,
                                         .pass_depth = kQPassDepth,
                                         .multiply_ns = 0.003,
                                         .weight_ns = 0.025,
                                         .copies_rows = 1};

constexpr nnp_product_kernel q_kernel(const char* name, uint32_t formats,
                                      int (*suits)(const nnp_product_shape*),
                                      void (*multiply)(const nnp_product*)) {
  return {.name = name,
          .formats = formats,
          .suits = suits,
          .tiling = &kQTiling,
          .scratch_bytes = NNP_PRODUCT_MOST_ROWS * (kMostQColumns * sizeof(float) +
                                                    kQPassDepth / NNP_Q_BLOCK * sizeof(RowBlock)),
          .multiply = multiply};
}

}  // namespace nnplay::NNP_ISA
