/* Depthwise convolution, in which each channel is filtered on its own, and two others whose vectors
 * also run along the channels while the window slides. */
#ifndef NNPLAY_KERNELS_DEPTHWISE_H
#define NNPLAY_KERNELS_DEPTHWISE_H

#include <stdint.h>

#include "kernels/epilogue.h"

/* What output channel c reads under each tap, as source j. */
typedef enum nnp_sources {
  /* Channel c, and nothing else. */
  NNP_SOURCES_OWN,
  /* Channel c ^ j: its group, of 2, 4, 8 or 16. */
  NNP_SOURCES_GROUP,
  /* Channel j, of a few. The output's channels are a multiple of 8. */
  NNP_SOURCES_ALL
} nnp_sources;

enum { NNP_MOST_GROUP_CHANNELS = 16 };

/* A rectangle of the output, which the caller sizes for the cache.
 *
 * Each row has `window_lines` lines of the input, along w, under its window. Pixel p sums, over the
 * lines, their sources and then their taps t, input pixel first + p * stride + t * dilation times
 * its weight. What lies outside the input is left out. An element's bits do not depend on the
 * rectangle. */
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
  /* (window_lines * taps * sources) x channels, in the panels of schema/panels.h. */
  const float* weights;
  /* Its strides are from pixel to pixel, and these from row to row. */
  nnp_epilogue epilogue;
  int64_t residual_row_stride;
  int64_t y_row_stride;
  nnp_sources kind;
  /* The sources of a tap beyond the first, and for NNP_SOURCES_ALL how far apart they are. */
  int64_t more_sources;
  int64_t source_stride;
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
  /* Whether that beats the product for NNP_SOURCES_ALL, on rows of so many pixels. If not, the set
   * need not take such a job. */
  int (*suits_all_sources)(int64_t taps, int64_t stride, int64_t pixels);
} nnp_depthwise_kernels;

#endif
