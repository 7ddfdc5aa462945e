/* Pooling in plain C. */
#include "kernels/pool.h"

#include <math.h>

/* Folds the window whose first tap is `x` into the pixel `y`. */
static void nnp_pool_window(const nnp_pool_run* run, int is_max, const float* x, float* y) {
  const int64_t channels = run->channels;
  for (int64_t c = 0; c < channels; ++c) y[c] = is_max ? -INFINITY : 0;
  for (int64_t d = 0; d < run->taps[0]; ++d) {
    for (int64_t h = 0; h < run->taps[1]; ++h) {
      for (int64_t w = 0; w < run->taps[2]; ++w) {
        const float* tap =
            x + d * run->tap_stride[0] + h * run->tap_stride[1] + w * run->tap_stride[2];
        if (is_max) {
          for (int64_t c = 0; c < channels; ++c) {
            y[c] = tap[c] > y[c] || isnan(tap[c]) ? tap[c] : y[c];
          }
        } else {
          for (int64_t c = 0; c < channels; ++c) y[c] += tap[c];
        }
      }
    }
  }
}

static void nnp_pool_max(const nnp_pool_run* run) {
  for (int64_t p = 0; p < run->pixels; ++p) {
    nnp_pool_window(run, 1, run->x + p * run->x_stride, run->y + p * run->y_stride);
  }
}

static void nnp_pool_average(const nnp_pool_run* run, float divisor) {
  for (int64_t p = 0; p < run->pixels; ++p) {
    float* y = run->y + p * run->y_stride;
    nnp_pool_window(run, 0, run->x + p * run->x_stride, y);
    for (int64_t c = 0; c < run->channels; ++c) y[c] /= divisor;
  }
}

extern const nnp_pool_kernels nnp_portable_pool;
const nnp_pool_kernels nnp_portable_pool = {nnp_pool_max, nnp_pool_average};
