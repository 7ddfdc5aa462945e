/* Pooling of channels-last images.
 *
 * The kernels know nothing of padding. The caller clips each window to the input, and hands over
 * runs of output pixels whose clipped windows have one shape. */
#ifndef NNPLAY_KERNELS_POOL_H
#define NNPLAY_KERNELS_POOL_H

#include <stdint.h>

/* Output pixel p, channel c is y[p * y_stride + c]. Its tap (d, h, w) is
 *   x[p * x_stride + d * tap_stride[0] + h * tap_stride[1] + w * tap_stride[2] + c].
 * There is at least one tap on each axis. */
typedef struct nnp_pool_run {
  const float* x;
  float* y;
  int64_t pixels;
  int64_t channels;
  int64_t x_stride;
  int64_t y_stride;
  int64_t taps[3];
  int64_t tap_stride[3];
} nnp_pool_run;

/* A result's bits depend only on its own window, and not on how a row is cut into runs. */
typedef struct nnp_pool_kernels {
  /* NaN if any tap is NaN. */
  void (*max)(const nnp_pool_run* run);
  /* The sum of the taps over `divisor`. */
  void (*average)(const nnp_pool_run* run, float divisor);
} nnp_pool_kernels;

#endif
