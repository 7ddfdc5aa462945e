/* The rounding of numbers to bytes, and the epilogue of the portable integer kernels. */
#ifndef NNPLAY_KERNELS_PORTABLE_INTEGER_EPILOGUE_H
#define NNPLAY_KERNELS_PORTABLE_INTEGER_EPILOGUE_H

#include <math.h>

#include "kernels/integer.h"
#include "kernels/portable/conversions.h"

/* clamp(round(steps) + zero, low, high), with ties to even. NaN counts as 0. */
static inline uint8_t nnp_to_byte(float steps, int32_t zero, int32_t low, int32_t high) {
  /* The last place of this number is 1, so adding it rounds, with no call to the library. */
  const float rounder = 12582912.0f;
  const float least = (float)(low - zero);
  const float most = (float)(high - zero);
  const float number = nnp_choose(steps == steps, steps, 0.0f);
  const float raised = nnp_choose(number < least, least, number);
  const float shifted = nnp_choose(raised > most, most, raised) + rounder;
  return (uint8_t)((int32_t)shifted - (int32_t)rounder + zero);
}

/* The parameters of a row whose numbers, with zero, span from `lowest` to `highest`. */
static inline nnp_quant_params nnp_quant_params_for(float lowest, float highest, int finite) {
  const float least_normal = 1.17549435e-38f;
  /* Halved, since the difference of two finite numbers need not be finite. */
  const float scale = (highest * 0.5f - lowest * 0.5f) / 127.5f;
  nnp_quant_params params;
  params.scale = !finite ? NAN : scale < least_normal ? 1.0f : scale;
  params.zero = nnp_to_byte(-lowest / params.scale, 0, 0, UINT8_MAX);
  return params;
}

/* Turns `count` sums into the elements of y that start at `row` and `column`. They are unsigned so
 * that they may wrap. */
static inline void nnp_finish_integer_sums(const nnp_integer_epilogue* epilogue, int64_t row,
                                           int64_t column, const uint32_t* sums, int64_t count) {
  const int64_t at = row * epilogue->y_stride + column;
  if (!epilogue->scales && !epilogue->offsets && count == NNP_PANEL_WIDTH) {
    memcpy((int32_t*)epilogue->y + at, sums, NNP_PANEL_WIDTH * sizeof *sums);
    return;
  }
  for (int64_t j = 0; j < count; ++j) {
    const int32_t offset = epilogue->offsets ? epilogue->offsets[column + j] : 0;
    const int32_t sum = (int32_t)(sums[j] + (uint32_t)offset);
    if (!epilogue->scales) {
      ((int32_t*)epilogue->y)[at + j] = sum;
      continue;
    }
    float steps = (float)sum * epilogue->scales[column + j];
    if (epilogue->residual) {
      const int32_t byte = epilogue->residual[row * epilogue->residual_stride + column + j];
      steps += (float)(byte - epilogue->residual_params.zero) * epilogue->residual_params.scale;
    }
    ((uint8_t*)epilogue->y)[at + j] =
        nnp_to_byte(steps, epilogue->zero, epilogue->low, epilogue->high);
  }
}

#endif
