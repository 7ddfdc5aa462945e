/* The transforms round the products of a Winograd convolution; see schema/winograd.h. Each works
 * along one axis of a tile, on all channels at once, so any two forms make a tile. */
#ifndef NNPLAY_KERNELS_WINOGRAD_H
#define NNPLAY_KERNELS_WINOGRAD_H

#include <stdint.h>

#include "kernels/epilogue.h"

/* The larger of two magnitudes, which are not negative. NaN is the largest, as it is by its bits.
 */
static inline float nnp_larger_magnitude(float x, float y) { return x > y || x != x ? x : y; }

/* One of the matrices of a form. */
typedef struct nnp_winograd_matrix {
  /* The form's index, by which a set may find code that has the matrix built in. */
  int64_t form;
  int64_t columns;
  const float* elements;
  int64_t row_stride;
} nnp_winograd_matrix;

/* For each of `lines`, multiplies the first `results` rows of the matrix by a column of pixels. */
typedef struct nnp_winograd_pass {
  nnp_winograd_matrix matrix;
  int64_t lines;
  int64_t results;
  int64_t channels;
  /* Pixel i of line l starts at x[l * matrix.columns + i] + x_offset. */
  const float* const* x;
  int64_t x_offset;
  /* Its rows are the results of line 0. Those of each further line lie these strides further on. */
  nnp_epilogue epilogue;
  int64_t residual_line_stride;
  int64_t y_line_stride;
  /* Null, or for the input transform: a magnitude, which it raises to that of its pixels. */
  float* magnitude;
} nnp_winograd_pass;

#endif
