/* Kernels that reduce many floats into one: reductions, and the softmax and norm built on them.
 *
 * Strides count floats. A result's bits depend only on the values that go into it, and not on how
 * many others the same call computes, so callers may cut the work as they like. */
#ifndef NNPLAY_KERNELS_REDUCE_H
#define NNPLAY_KERNELS_REDUCE_H

#include <math.h>
#include <stdint.h>

#include "kernels/map.h"

/* The extremes give NaN if any value is NaN. */
typedef enum nnp_reduce_op {
  NNP_REDUCE_SUM,
  NNP_REDUCE_PRODUCT,
  NNP_REDUCE_MAX,
  NNP_REDUCE_MIN
} nnp_reduce_op;

/* `count` results, each of `length` values (at least one), and each divided by `divisor`. */
typedef struct nnp_reduction {
  nnp_reduce_op op;
  int64_t count;
  int64_t length;
  int64_t stride;
  float divisor;
} nnp_reduction;

/* `count` contiguous rows of `length` values (at least one). y may be x, with the same stride. */
typedef struct nnp_float_rows {
  const float* x;
  float* y;
  int64_t count;
  int64_t length;
  int64_t x_stride;
  int64_t y_stride;
} nnp_float_rows;

/* `scale` and `bias` are as long as a row, or null. `rms` takes the mean as zero. */
typedef struct nnp_norm {
  const float* scale;
  const float* bias;
  float epsilon;
  int rms;
} nnp_norm;

/* Whether a row lies so close around its mean that the rounding of that mean would show in it. */
static inline int nnp_mean_swamps(float mean, float variance) {
  return mean * mean > 256 * variance;
}

/* Whether `mean` is off `value`, but by no more than a sum of copies of that value could drift. */
static inline int nnp_may_have_drifted(float mean, float value) {
  return (mean != value) & (fabsf(mean - value) * 32768 < fabsf(value));
}

enum { NNP_MOST_SEARCHED = 256, NNP_MOST_SCANNED = 512 };

/* For one operation and element type. Any may be null. They ignore the divisor, and sums wrap. */
typedef struct nnp_typed_reduction {
  /* As those below. */
  void (*along)(const nnp_reduction* reduction, const void* x, void* y);
  void (*across)(const nnp_reduction* reduction, const void* x, void* y);
  /* As `find_extreme`, down each of up to NNP_MOST_SEARCHED columns. The length fits in 31 bits. */
  void (*find_across)(const nnp_reduction* reduction, int last, const void* x, int32_t* positions);
  /* The running totals down each of up to NNP_MOST_SCANNED columns. Floats' are kept in double. */
  void (*scan_across)(const nnp_reduction* reduction, const void* x, void* y, int64_t y_stride);
} nnp_typed_reduction;

typedef struct nnp_reduce_kernels {
  /* y[j] reduces x[j * stride + i] over i. A sum is taken in blocks, and stays accurate when long.
   */
  void (*along)(const nnp_reduction* reduction, const float* x, float* y);

  /* y[j] reduces x[i * stride + j] over i, in order, so keep a sum to a few hundred terms. */
  void (*across)(const nnp_reduction* reduction, const float* x, float* y);

  /* The position of the first extreme (NNP_REDUCE_MAX or NNP_REDUCE_MIN) among `length` values, at
   * least one, or of the last. NaN beats every number. */
  int64_t (*find_extreme)(nnp_reduce_op op, int last, const float* x, int64_t length);

  /* y = exp(x - max) / sum(exp(x - max)), or its logarithm. So a row that holds NaN or +inf, or
   * nothing but -inf, becomes NaN. */
  void (*softmax)(const nnp_float_rows* rows, int logarithm);

  /* y = (x - mean) / sqrt(variance + epsilon) * scale + bias. The variance is summed around the
   * mean, in a second pass, so a large mean does not swamp it. The mean of equal values is exact.
   */
  void (*norm)(const nnp_float_rows* rows, const nnp_norm* norm);

  /* Null in a set that leaves all those to the player's own loops. */
  nnp_typed_reduction (*find_typed)(nnp_reduce_op op, nnp_element type);
} nnp_reduce_kernels;

#endif
