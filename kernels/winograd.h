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

enum { NNP_WINOGRAD_MOST_LINES = 7 };

/* Makes one row of points from many filters, whose weights lie side by side. The lines of their
 * windows are added up, each times its factor, and that sum is multiplied by the matrix. */
typedef struct nnp_filter_pass {
  nnp_winograd_matrix matrix;
  int64_t points;
  /* A multiple of 8. */
  int64_t floats;
  int64_t lines;
  struct {
    const float* first_tap;
    float factor;
  } line[NNP_WINOGRAD_MOST_LINES];
  /* In a line. Those that the matrix has beyond them are zero. */
  int64_t taps;
  int64_t tap_stride;
  float* y;
  int64_t point_stride;
} nnp_filter_pass;

/* Inputs for fused points lie in chunks of so many tiles and channels, with a matrix for each point
 * of the largest tile. */
enum {
  NNP_FUSED_TILES = 4,
  NNP_FUSED_CHANNELS = 64,
  NNP_FUSED_POINT_STRIDE = NNP_FUSED_TILES * NNP_FUSED_CHANNELS + 16,
  NNP_FUSED_CHUNK_STRIDE = 8 * 6 * NNP_FUSED_POINT_STRIDE
};

/* The filter transform and the products at once, for a row of the points of F(4, 3), and a whole
 * panel. The window has one line or three. */
typedef struct nnp_fused_points {
  /* Of one chunk. */
  int64_t channels;
  const float* inputs;
  /* The taps that are transformed along the row are `factor` times the polynomial at `point` whose
   * coefficients are these lines. */
  const float* weights;
  int64_t tap_stride;
  int64_t lines;
  float point;
  float factor;
  /* Its tiles are a slab's width apart. */
  float* sums;
  int64_t point_stride;
  /* Whether to add to what is there. */
  int adds;
  /* A hint: for each channel, this is fetched and so is what lies a stride further on, and it moves
   * on by so many bytes. */
  const float* upcoming;
  int64_t upcoming_stride;
  int64_t upcoming_step;
} nnp_fused_points;

#endif
