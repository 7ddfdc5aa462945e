/* The portable set's product in 16-bit integers. */
#ifndef NNPLAY_KERNELS_PORTABLE_WORD_PRODUCT_H
#define NNPLAY_KERNELS_PORTABLE_WORD_PRODUCT_H

#include "kernels/product.h"

void nnp_multiply_words(const nnp_product* product);
void nnp_code_words(const float* rows, int64_t k, const nnp_packing* format, uint8_t* panel);

#endif
