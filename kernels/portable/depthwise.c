/* Depthwise convolution in plain C. */
#include "kernels/depthwise.h"

#include <stddef.h>

#include "kernels/portable/tile.h"
#include "schema/panels.h"

/* One panel of weights, and the pixels whose windows it is taken over. */
typedef struct nnp_depthwise_tile {
  const float* const* lines;
  const float* panel;
  ptrdiff_t width;
  ptrdiff_t channel;
  /* The input that the first pixel's first tap reads. */
  int64_t first;
} nnp_depthwise_tile;

/* Adds input `at` to the sums of pixel i, unless it lies outside. */
#define NNP_ADD_TAP(i)                                                 \
  if ((uint64_t)at < width) {                                          \
    low##i += nnp_load(x + at * job->x_stride + low) * low_weights;    \
    high##i += nnp_load(x + at * job->x_stride + high) * high_weights; \
  }

/* Sums the two vectors of channels that start at `low` and `high`, for four pixels. */
static inline void nnp_convolve_lanes(const nnp_depthwise* job, const nnp_depthwise_tile* tile,
                                      int low, int high, float* sums) {
  const nnp_lanes zero = {0};
  nnp_lanes low0 = zero, low1 = zero, low2 = zero, low3 = zero;
  nnp_lanes high0 = zero, high1 = zero, high2 = zero, high3 = zero;
  const uint64_t width = (uint64_t)job->x_width;
  const float* weights = tile->panel;
  for (int64_t line = 0; line < job->window_lines; ++line) {
    if (!tile->lines[line]) {
      weights += job->taps * tile->width;
      continue;
    }
    const float* x = tile->lines[line] + tile->channel;
    for (int64_t tap = 0; tap < job->taps; ++tap, weights += tile->width) {
      const nnp_lanes low_weights = nnp_load(weights + low);
      const nnp_lanes high_weights = nnp_load(weights + high);
      int64_t at = tile->first + tap * job->dilation;
      NNP_ADD_TAP(0)
      at += job->stride;
      NNP_ADD_TAP(1)
      at += job->stride;
      NNP_ADD_TAP(2)
      at += job->stride;
      NNP_ADD_TAP(3)
    }
  }
  nnp_store_rows(sums + low, low0, low1, low2, low3);
  nnp_store_rows(sums + high, high0, high1, high2, high3);
}

/* For fewer channels than fill a vector. */
static void nnp_convolve_channels(const nnp_depthwise* job, const nnp_depthwise_tile* tile,
                                  int pixels, int count, float* sums) {
  memset(sums, 0, NNP_TILE_SIZE * sizeof *sums);
  for (int64_t line = 0; line < job->window_lines; ++line) {
    for (int64_t tap = 0; tile->lines[line] && tap < job->taps; ++tap) {
      const float* weights = tile->panel + (line * job->taps + tap) * tile->width;
      for (int i = 0; i < pixels; ++i) {
        const int64_t at = tile->first + i * job->stride + tap * job->dilation;
        if (at < 0 || at >= job->x_width) continue;
        const float* x = tile->lines[line] + at * job->x_stride + tile->channel;
        for (int j = 0; j < count; ++j) sums[i * NNP_PANEL_WIDTH + j] += x[j] * weights[j];
      }
    }
  }
}

static void nnp_convolve_groups(const nnp_depthwise* job, const nnp_depthwise_tile* tile,
                                int pixels, int count, float* sums) {
  const int sources = 1 + (int)job->more_sources;
  memset(sums, 0, NNP_TILE_SIZE * sizeof *sums);
  for (int64_t line = 0; line < job->window_lines; ++line) {
    for (int64_t tap = 0; tile->lines[line] && tap < job->taps; ++tap) {
      const float* weights = tile->panel + (line * job->taps + tap) * sources * tile->width;
      for (int i = 0; i < pixels; ++i) {
        const int64_t at = tile->first + i * job->stride + tap * job->dilation;
        if (at < 0 || at >= job->x_width) continue;
        const float* x = tile->lines[line] + at * job->x_stride + tile->channel;
        for (int c = 0; c < count; ++c) {
          float sum = 0;
          for (int j = 0; j < sources; ++j) sum += x[c ^ j] * weights[j * tile->width + c];
          sums[i * NNP_PANEL_WIDTH + c] += sum;
        }
      }
    }
  }
}

static void nnp_convolve_depthwise(const nnp_depthwise* job) {
  const int64_t depth = job->window_lines * job->taps * (1 + job->more_sources);
  const int in_groups = job->kind == NNP_SOURCES_GROUP;
  float sums[NNP_TILE_SIZE] = {0};
  for (int64_t row = 0; row < job->rows; ++row) {
    const nnp_epilogue epilogue = nnp_depthwise_row(job, row);
    for (int64_t pixel = 0; pixel < job->pixels; pixel += NNP_TILE_ROWS) {
      const int pixels = nnp_at_most(job->pixels - pixel, NNP_TILE_ROWS);
      for (ptrdiff_t channel = 0; channel < job->channels; channel += NNP_PANEL_WIDTH) {
        const int count = nnp_at_most(job->channels - channel, NNP_PANEL_WIDTH);
        const nnp_depthwise_tile tile = {job->lines + row * job->window_lines,
                                         job->weights + channel * depth,
                                         (ptrdiff_t)nnp_panel_width(job->channels, channel),
                                         channel, job->first + pixel * job->stride};
        /* The last vector may overlap the one before. */
        const int last = count - NNP_LANES;
        if (in_groups) nnp_convolve_groups(job, &tile, pixels, count, sums);
        if (!in_groups && last < 0) nnp_convolve_channels(job, &tile, pixels, count, sums);
        for (int j = 0; !in_groups && last >= 0 && j < count; j += 2 * NNP_LANES) {
          nnp_convolve_lanes(job, &tile, nnp_at_most(j, last), nnp_at_most(j + NNP_LANES, last),
                             sums);
        }
        nnp_finish_rows(&epilogue, pixel, channel, sums, pixels, count);
      }
    }
  }
}

static int nnp_suits_all_sources(int64_t taps, int64_t stride, int64_t pixels) {
  (void)taps, (void)stride, (void)pixels;
  return 0;
}

extern const nnp_depthwise_kernels nnp_portable_depthwise;
const nnp_depthwise_kernels nnp_portable_depthwise = {nnp_convolve_depthwise,
                                                      nnp_suits_all_sources};
