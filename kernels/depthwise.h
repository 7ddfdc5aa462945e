/* Depthwise convolution: each channel is filtered on its own. */
#ifndef NNPLAY_KERNELS_DEPTHWISE_H
#define NNPLAY_KERNELS_DEPTHWISE_H

#include <stdint.h>

#include "kernels/epilogue.h"

/* A rectangle of the output, which the caller sizes for the cache.
 *
 * Each row has `window_lines` lines of the input, along w, under its window. Pixel p sums, over the
 * lines and then their taps t, input pixel first + p * stride + t * dilation times its weight. What
 * lies outside the input is left out. An element's bits do not depend on the rectangle. */
typedef struct nnp_depthwise {
  int64_t rows;
  int64_t pixels;
  int64_t channels;
  /* Pixel 0 of line l of row r is at lines[r * window_lines + l], which is null if it is outside.
   */
  const float* const* lines;
  int64_t window_lines;
  int64_t x_width;
  int64_t x_stride;
  int64_t first;
  int64_t taps;
  int64_t stride;
  int64_t dilation;
  /* (window_lines * taps) x channels, in the panels of schema/panels.h. */
  const float* weights;
  /* Its strides are from pixel to pixel, and these from row to row. */
  nnp_epilogue epilogue;
  int64_t residual_row_stride;
  int64_t y_row_stride;
} nnp_depthwise;

/* The epilogue of one row. */
static inline nnp_epilogue nnp_depthwise_row(const nnp_depthwise* job, int64_t row) {
  nnp_epilogue epilogue = job->epilogue;
  epilogue.y += row * job->y_row_stride;
  if (epilogue.residual) epilogue.residual += row * job->residual_row_stride;
  return epilogue;
}

typedef struct nnp_depthwise_kernels {
  void (*convolve)(const nnp_depthwise* depthwise);
} nnp_depthwise_kernels;

#endif
