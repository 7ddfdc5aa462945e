// The products in 16-bit integers of schema/words.h.
#pragma once

#include "kernels/product_kernel.h"
#include "kernels/x86/word_rows.h"

namespace nnplay::NNP_ISA {

/// How a tile multiplies twos of codes, and adds both products to a sum.
enum class WordInstructions {
  /// vpmaddwd and vpaddd.
  Plain,
  /// VNNI's vpdpwssd.
  Dots,
  /// That, with Winograd's inner product: see avx512/paired_product.cpp. In integers it is exact.
  PairedDots
};

int has_word_dots(const nnp_product_shape* shape);
int pairs_word_dots(const nnp_product_shape* shape);
void code_panel(const float* rows, int64_t k, const nnp_packing* format, uint8_t* panel);

template <WordInstructions kWith>
void multiply_words(const nnp_product* product);
#if defined(__AVX512F__)
template <>
void multiply_words<WordInstructions::Plain>(const nnp_product* product);
#endif

constexpr nnp_product_tiling kWordTiling = {.row_multiple = NNP_PRODUCT_ROW_MULTIPLE,
                                            .block_bytes = 1 << 20,
                                            .pass_depth = NNP_WORD_DEPTH,
                                            .multiply_ns = 0.01,
                                            .weight_ns = 0.05,
                                            .copies_rows = 1};

template <WordInstructions kWith>
constexpr nnp_product_kernel word_kernel(const char* name, int (*suits)(const nnp_product_shape*)) {
  return {.name = name,
          .formats = 1 << NNP_WEIGHTS_INT16,
          .suits = suits,
          .tiling = &kWordTiling,
          .scratch_bytes = WordRows::kScratchBytes,
          .multiply = multiply_words<kWith>,
          .code_panel = code_panel};
}

}  // namespace nnplay::NNP_ISA
