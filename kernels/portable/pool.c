/* Pooling in plain C. */
#include "kernels/pool.h"

#include <math.h>

#include "kernels/portable/conversions.h"
#include "kernels/portable/integer_epilogue.h"

/* The channels of bytes that are reduced at a time. */
enum { NNP_POOL_CHANNELS = 64 };

/* Reduces the window whose first tap is `x` into the pixel `y`. */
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
            y[c] = nnp_choose((tap[c] > y[c]) | (tap[c] != tap[c]), tap[c], y[c]);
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
    nnp_pool_window(run, 1, (const float*)run->x + p * run->x_stride,
                    (float*)run->y + p * run->y_stride);
  }
}

static void nnp_pool_average(const nnp_pool_run* run, float divisor) {
  for (int64_t p = 0; p < run->pixels; ++p) {
    float* y = (float*)run->y + p * run->y_stride;
    nnp_pool_window(run, 0, (const float*)run->x + p * run->x_stride, y);
    for (int64_t c = 0; c < run->channels; ++c) y[c] /= divisor;
  }
}

/* Reduces `count` channels of the window whose first tap is `x` into `largest`, or if that is null,
 * into `sums`. */
static inline void nnp_pool_byte_window(const nnp_pool_run* run, const uint8_t* x, int64_t count,
                                        uint8_t* largest, int64_t* sums) {
  for (int64_t d = 0; d < run->taps[0]; ++d) {
    for (int64_t h = 0; h < run->taps[1]; ++h) {
      for (int64_t w = 0; w < run->taps[2]; ++w) {
        const uint8_t* tap =
            x + d * run->tap_stride[0] + h * run->tap_stride[1] + w * run->tap_stride[2];
        if (largest) {
          for (int64_t c = 0; c < count; ++c)
            largest[c] = tap[c] > largest[c] ? tap[c] : largest[c];
        } else {
          for (int64_t c = 0; c < count; ++c) sums[c] += tap[c];
        }
      }
    }
  }
}

static void nnp_pool_max_bytes(const nnp_pool_run* run) {
  const nnp_pool_run kept = *run; /* which no store of a byte can change */
  for (int64_t p = 0; p < kept.pixels; ++p) {
    uint8_t* y = (uint8_t*)kept.y + p * kept.y_stride;
    for (int64_t c = 0; c < kept.channels; ++c) y[c] = 0;
    nnp_pool_byte_window(&kept, (const uint8_t*)kept.x + p * kept.x_stride, kept.channels, y, 0);
  }
}

static void nnp_pool_average_bytes(const nnp_pool_run* run, float divisor, nnp_quant_params x,
                                   const nnp_quant_params* y) {
  const int64_t zeros = run->taps[0] * run->taps[1] * run->taps[2] * x.zero;
  for (int64_t p = 0; p < run->pixels; ++p) {
    for (int64_t first = 0; first < run->channels; first += NNP_POOL_CHANNELS) {
      const int64_t left = run->channels - first;
      const int64_t count = left < NNP_POOL_CHANNELS ? left : (int64_t)NNP_POOL_CHANNELS;
      int64_t sums[NNP_POOL_CHANNELS] = {0};
      nnp_pool_byte_window(run, (const uint8_t*)run->x + p * run->x_stride + first, count, 0, sums);
      for (int64_t c = 0; c < count; ++c) {
        const float mean = (float)(sums[c] - zeros) * x.scale / divisor;
        const int64_t at = p * run->y_stride + first + c;
        if (y) {
          ((uint8_t*)run->y)[at] = nnp_to_byte(mean / y->scale, y->zero, 0, UINT8_MAX);
        } else {
          ((float*)run->y)[at] = mean;
        }
      }
    }
  }
}

const nnp_pool_kernels nnp_portable_pool = {nnp_pool_max, nnp_pool_average, nnp_pool_max_bytes,
                                            nnp_pool_average_bytes};
