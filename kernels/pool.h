/* Pooling of channels-last images.
 *
 * The kernels know nothing of padding. The caller clips each window to the input, and hands over
 * runs of output pixels whose clipped windows have one shape. */
#ifndef NNPLAY_KERNELS_POOL_H
#define NNPLAY_KERNELS_POOL_H

#include <stdint.h>

#include "kernels/integer.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Output pixel p, channel c is y[p * y_stride + c]. Its tap (d, h, w) is
 *   x[p * x_stride + d * tap_stride[0] + h * tap_stride[1] + w * tap_stride[2] + c].
 * Floats have at least one tap on each axis, while a window of bytes may be empty. */
typedef struct nnp_pool_run {
  const void* x;
  void* y;
  int64_t pixels;
  int64_t channels;
  int64_t x_stride;
  int64_t y_stride;
  int64_t taps[3];
  int64_t tap_stride[3];
} nnp_pool_run;

/* How many taps of the window at `start` lie below `limit`. */
static inline int64_t nnp_taps_below(int64_t start, int64_t limit, int64_t taps, int64_t dilation) {
  const int64_t room = limit > start ? limit - start : 0;
  const int64_t fitting = dilation == 1 ? room : (room + dilation - 1) / dilation;
  return fitting < taps ? fitting : taps;
}

/* A result's bits depend only on its own window, and not on how a row is cut into runs. */
typedef struct nnp_pool_kernels {
  /* NaN if any tap is NaN. */
  void (*max)(const nnp_pool_run* run);
  /* The sum of the taps over `divisor`. pool_parts.h cuts a large window up for it. */
  void (*average)(const nnp_pool_run* run, float divisor);

  /* The kernels that read bytes give the same bits in every set. */
  void (*max_bytes)(const nnp_pool_run* run);
  /* The exact sum of (tap - x.zero), times x.scale, over `divisor`. It is stored as a byte of the
   * quantisation parameters `y`, or as a float if that is null. */
  void (*average_bytes)(const nnp_pool_run* run, float divisor, nnp_quant_params x,
                        const nnp_quant_params* y);
} nnp_pool_kernels;

/* The other sets leave rare runs of bytes to this one. */
extern const nnp_pool_kernels nnp_portable_pool;

#ifdef __cplusplus
}
#endif

#endif
