/* What a product or a convolution does with its sums: y = activation(sum + bias + residual). */
#ifndef NNPLAY_KERNELS_EPILOGUE_H
#define NNPLAY_KERNELS_EPILOGUE_H

#include <stdint.h>

#include "kernels/function.h"

/* The rows of y are a matrix's rows or an image's pixels, and its columns are contiguous. */
typedef struct nnp_epilogue {
  /* Null, or one float for each of nnp_padded_columns(columns). */
  const float* bias;
  /* Null, or shaped like y. It may be the very memory of y. */
  const float* residual;
  int64_t residual_stride;
  /* One for which nnp_is_fused holds. The caller applies any other to y afterwards. */
  nnp_activation activation;
  float* y;
  int64_t y_stride;
} nnp_epilogue;

/* Whether the function is cheap enough to be applied while the sums are in registers. */
static inline int nnp_is_fused(nnp_function function) {
  return function == NNP_Identity || function == NNP_Clamp || function == NNP_HardSwish ||
         function == NNP_LeakyRelu;
}

#endif
