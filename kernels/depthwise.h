/* Depthwise convolution: each channel is filtered on its own. */
#ifndef NNPLAY_KERNELS_DEPTHWISE_H
#define NNPLAY_KERNELS_DEPTHWISE_H

#include <stdint.h>

#include "kernels/epilogue.h"

/* A line of the input, along w, that lies under the window. */
typedef struct nnp_depthwise_line {
  /* Its pixel 0. */
  const float* x;
  /* The row of the weights that holds the first of its taps. */
  int64_t first_tap;
} nnp_depthwise_line;

/* A stretch of one line of the output. Pixel p sums, over the lines and then their taps t, input
 * pixel first + p * stride + t * dilation times its weight. Pixels outside the input are left out,
 * as the caller leaves out lines. A pixel's bits do not depend on where the stretch begins. */
typedef struct nnp_depthwise {
  int64_t pixels;
  int64_t channels;
  const nnp_depthwise_line* lines;
  int64_t line_count;
  int64_t x_width;
  int64_t x_stride;
  int64_t first;
  int64_t taps;
  int64_t stride;
  int64_t dilation;
  /* window_taps x channels, in the panels of schema/panels.h. */
  const float* weights;
  int64_t window_taps;
  nnp_epilogue epilogue;
} nnp_depthwise;

typedef struct nnp_depthwise_kernels {
  void (*convolve)(const nnp_depthwise* depthwise);
} nnp_depthwise_kernels;

#endif
