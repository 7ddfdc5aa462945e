/* Reductions, softmax and norm in plain C. */
#include "kernels/reduce.h"

#include <math.h>

#include "kernels/portable/elementary.h"
#include "kernels/portable/sums.h"

static float nnp_reduce_pair(nnp_reduce_op op, float total, float x) {
  switch (op) {
    case NNP_REDUCE_SUM: return total + x;
    case NNP_REDUCE_PRODUCT: return total * x;
    case NNP_REDUCE_MAX: return x > total || isnan(x) ? x : total;
    default: return x < total || isnan(x) ? x : total;
  }
}

/* Maps the bits of floats to integers in the same order, and back. */
static inline int32_t nnp_ordered(uint32_t bits) {
  return (int32_t)(bits ^ (bits >> 31 ? 0x7fffffffu : 0));
}

/* Compilers vectorise the extremes of integers, among which a NaN lies beyond an infinity. */
static inline float nnp_extreme(nnp_reduce_op op, const float* x, int64_t length) {
  int32_t lowest = INT32_MAX;
  int32_t highest = INT32_MIN;
  for (int64_t i = 0; i < length; ++i) {
    const int32_t place = nnp_ordered(nnp_bits_of(x[i]));
    lowest = place < lowest ? place : lowest;
    highest = place > highest ? place : highest;
  }
  const float least = nnp_from_bits((uint32_t)nnp_ordered((uint32_t)lowest));
  const float most = nnp_from_bits((uint32_t)nnp_ordered((uint32_t)highest));
  return nnp_reduce_pair(op, least, isnan(least) ? least : most);
}

static float nnp_reduce_row(nnp_reduce_op op, const float* x, int64_t length) {
  if (op == NNP_REDUCE_SUM) return nnp_sum_around(x, length, 0, 0);
  if (op != NNP_REDUCE_PRODUCT) return nnp_extreme(op, x, length);
  float total = x[0];
  for (int64_t i = 1; i < length; ++i) total *= x[i];
  return total;
}

static void nnp_reduce_along(const nnp_reduction* reduction, const float* x, float* y) {
  for (int64_t j = 0; j < reduction->count; ++j) {
    const float* row = x + j * reduction->stride;
    y[j] = nnp_reduce_row(reduction->op, row, reduction->length) / reduction->divisor;
  }
}

static void nnp_reduce_across(const nnp_reduction* reduction, const float* x, float* y) {
  const nnp_reduce_op op = reduction->op;
  const int64_t count = reduction->count;
  for (int64_t j = 0; j < count; ++j) y[j] = x[j];
  for (int64_t i = 1; i < reduction->length; ++i) {
    const float* row = x + i * reduction->stride;
    for (int64_t j = 0; j < count; ++j) y[j] = nnp_reduce_pair(op, y[j], row[j]);
  }
  for (int64_t j = 0; j < count; ++j) y[j] /= reduction->divisor;
}

static int64_t nnp_find_extreme(nnp_reduce_op op, int last, const float* x, int64_t length) {
  const float extreme = nnp_reduce_row(op, x, length);
  for (int64_t i = 0; i < length; ++i) {
    const int64_t position = last ? length - 1 - i : i;
    if (x[position] == extreme || isnan(x[position])) return position;
  }
  return 0;
}

static void nnp_softmax_row(const float* x, float* y, int64_t length, int logarithm) {
  const float largest = nnp_extreme(NNP_REDUCE_MAX, x, length);
  if (logarithm) {
    /* The largest values' terms of 1 are counted apart, since they would swallow small ones. */
    int64_t ones = 0;
    nnp_total total = {0, 0};
    for (int64_t begin = 0; begin < length; begin += NNP_SUM_BLOCK) {
      const int count = nnp_at_most(length - begin, NNP_SUM_BLOCK);
      float sum = 0;
      for (int i = 0; i < count; ++i) {
        const float shifted = x[begin + i] - largest;
        ones += shifted == 0;
        sum += (float)(shifted != 0) * nnp_lifted_exp(shifted);
      }
      nnp_add_block(&total, sum);
    }
    const float log_total = log1pf((float)(ones - 1) + total.sum / (float)NNP_LIFT);
    for (int64_t i = 0; i < length; ++i) y[i] = x[i] - largest - log_total;
  } else {
    for (int64_t i = 0; i < length; ++i) y[i] = nnp_lifted_exp(x[i] - largest);
    const float reciprocal = 1 / nnp_sum_around(y, length, 0, 0);
    for (int64_t i = 0; i < length; ++i) y[i] *= reciprocal;
  }
}

static void nnp_softmax_rows(const nnp_float_rows* rows, int logarithm) {
  for (int64_t row = 0; row < rows->count; ++row) {
    nnp_softmax_row(rows->x + row * rows->x_stride, rows->y + row * rows->y_stride, rows->length,
                    logarithm);
  }
}

static void nnp_norm_rows(const nnp_float_rows* rows, const nnp_norm* norm) {
  const int64_t length = rows->length;
  for (int64_t row = 0; row < rows->count; ++row) {
    const float* x = rows->x + row * rows->x_stride;
    float* y = rows->y + row * rows->y_stride;
    float mean = norm->rms ? 0 : nnp_sum_around(x, length, 0, 0) / (float)length;
    float variance = nnp_sum_around(x, length, mean, 1) / (float)length;
    if (nnp_mean_swamps(mean, variance)) {
      mean += nnp_sum_around(x, length, mean, 0) / (float)length;
      variance = nnp_sum_around(x, length, mean, 1) / (float)length;
    }
    const float factor = 1 / sqrtf(variance + norm->epsilon);
    for (int64_t i = 0; i < length; ++i) {
      float value = (x[i] - mean) * factor;
      if (norm->scale) value *= norm->scale[i];
      if (norm->bias) value += norm->bias[i];
      y[i] = value;
    }
  }
}

extern const nnp_reduce_kernels nnp_portable_reduce;
const nnp_reduce_kernels nnp_portable_reduce = {
    nnp_reduce_along, nnp_reduce_across, nnp_find_extreme, nnp_softmax_rows, nnp_norm_rows, NULL};
