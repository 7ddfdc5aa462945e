/* The average of a window that is too large to be added up in one float. */
#ifndef NNPLAY_KERNELS_POOL_PARTS_H
#define NNPLAY_KERNELS_POOL_PARTS_H

#include "kernels/pool.h"

enum {
  /* A float that adds up more taps than this drifts. */
  NNP_POOL_LONGEST_SUM = 1024,
  /* A part of a window has at most so many taps, and so many channels are summed at a time. */
  NNP_POOL_PART_TAPS = 256,
  NNP_POOL_PART_CHANNELS = 64
};

typedef void (*nnp_average_kernel)(const nnp_pool_run* run, float divisor);

/* Adds `count` channels of the window whose first tap is `x` to `totals`. */
static inline void nnp_add_window_parts(nnp_average_kernel average, const nnp_pool_run* run,
                                        const float* x, int64_t count, double* totals) {
  const int64_t width =
      run->taps[2] < NNP_POOL_PART_TAPS ? run->taps[2] : (int64_t)NNP_POOL_PART_TAPS;
  const int64_t height = width > 0 ? NNP_POOL_PART_TAPS / width : 1;
  float sums[NNP_POOL_PART_CHANNELS];
  nnp_pool_run part = *run;
  part.y = sums;
  part.pixels = part.taps[0] = 1;
  part.channels = count;
  for (int64_t d = 0; d < run->taps[0]; ++d) {
    for (int64_t h = 0; h < run->taps[1]; h += height) {
      for (int64_t w = 0; w < run->taps[2]; w += width) {
        part.x = x + d * run->tap_stride[0] + h * run->tap_stride[1] + w * run->tap_stride[2];
        part.taps[1] = run->taps[1] - h < height ? run->taps[1] - h : height;
        part.taps[2] = run->taps[2] - w < width ? run->taps[2] - w : width;
        average(&part, 1);
        for (int64_t c = 0; c < count; ++c) totals[c] += sums[c];
      }
    }
  }
}

/* As `average`, which it calls on parts of each window. Their sums meet in doubles. */
static inline void nnp_average_in_parts(nnp_average_kernel average, const nnp_pool_run* run,
                                        double divisor) {
  for (int64_t p = 0; p < run->pixels; ++p) {
    for (int64_t first = 0; first < run->channels; first += NNP_POOL_PART_CHANNELS) {
      const int64_t left = run->channels - first;
      const int64_t count = left < NNP_POOL_PART_CHANNELS ? left : (int64_t)NNP_POOL_PART_CHANNELS;
      float* y = (float*)run->y + p * run->y_stride + first;
      double totals[NNP_POOL_PART_CHANNELS] = {0};
      nnp_add_window_parts(average, run, (const float*)run->x + p * run->x_stride + first, count,
                           totals);
      for (int64_t c = 0; c < count; ++c) y[c] = (float)(totals[c] / divisor);
    }
  }
}

#endif
