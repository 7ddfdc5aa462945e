/* The epilogue of a few sums at a time; tile.h has that of a whole tile. */
#ifndef NNPLAY_KERNELS_PORTABLE_EPILOGUE_H
#define NNPLAY_KERNELS_PORTABLE_EPILOGUE_H

#include "kernels/epilogue.h"

/* NaN fails both comparisons, and so passes through. */
static inline float nnp_clamp_sum(float x, float low, float high) {
  const float raised = x < low ? low : x;
  return raised > high ? high : raised;
}

/* Turns `count` sums into the elements of y that start at `row` and `column`. */
static inline void nnp_finish_sums(const nnp_epilogue* epilogue, int64_t row, int64_t column,
                                   const float* sums, int64_t count) {
  const nnp_activation activation = epilogue->activation;
  float* y = epilogue->y + row * epilogue->y_stride + column;
  for (int64_t j = 0; j < count; ++j) {
    float value = sums[j];
    if (epilogue->bias) value += epilogue->bias[column + j];
    if (epilogue->residual) {
      value += epilogue->residual[row * epilogue->residual_stride + column + j];
    }
    if (activation.function == NNP_Clamp) {
      value = nnp_clamp_sum(value, activation.alpha, activation.beta);
    } else if (activation.function == NNP_HardSwish) {
      value *= nnp_clamp_sum(activation.alpha * value + activation.beta, 0, 1);
    } else if (activation.function == NNP_LeakyRelu && value < 0) {
      value *= activation.alpha;
    }
    y[j] = value;
  }
}

#endif
