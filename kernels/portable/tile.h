/* The tile of sums that the portable product and depthwise convolution fill, and its epilogue. */
#ifndef NNPLAY_KERNELS_PORTABLE_TILE_H
#define NNPLAY_KERNELS_PORTABLE_TILE_H

#include "kernels/portable/conversions.h"
#include "kernels/portable/epilogue.h"
#include "kernels/portable/lanes.h"
#include "schema/panels.h"

/* A tile of sums is up to this many rows, each as wide as a panel. */
enum { NNP_TILE_ROWS = 4, NNP_TILE_SIZE = NNP_TILE_ROWS * NNP_PANEL_WIDTH };

/* Stores a vector in each row of a tile. */
static inline void nnp_store_rows(float* sums, nnp_lanes row0, nnp_lanes row1, nnp_lanes row2,
                                  nnp_lanes row3) {
  nnp_store(sums, row0);
  nnp_store(sums += NNP_PANEL_WIDTH, row1);
  nnp_store(sums += NNP_PANEL_WIDTH, row2);
  nnp_store(sums + NNP_PANEL_WIDTH, row3);
}

static inline void nnp_activate_sums(nnp_activation activation, float* sums, int count) {
  const float alpha = activation.alpha;
  const float beta = activation.beta;
  if (activation.function == NNP_Clamp) {
    for (int j = 0; j < count; ++j) sums[j] = nnp_clamp_sum(sums[j], alpha, beta);
  } else if (activation.function == NNP_HardSwish) {
    for (int j = 0; j < count; ++j) {
      const float slope = alpha * sums[j] + beta;
      sums[j] *= nnp_choose(slope < 0, 0, nnp_choose(slope > 1, 1, slope));
    }
  } else if (activation.function == NNP_LeakyRelu) {
    for (int j = 0; j < count; ++j) sums[j] *= nnp_choose(sums[j] < 0, alpha, 1);
  }
}

/* Adds `count` terms to each row of a tile, or with a stride of 0 the same ones to all. */
static inline void nnp_add_to_tile(float* sums, int rows, int count, const float* terms,
                                   int64_t stride) {
  for (int i = 0; i < rows; ++i, sums += NNP_PANEL_WIDTH) {
    const float* row = terms + i * stride;
    const int whole = count - count % NNP_LANES;
    for (int j = 0; j < whole; j += NNP_LANES) {
      nnp_store(sums + j, nnp_load(sums + j) + nnp_load(row + j));
    }
    for (int j = whole; j < count; ++j) sums[j] += row[j];
  }
}

static inline void nnp_store_tile(const float* sums, int rows, int count, float* y,
                                  int64_t stride) {
  for (int i = 0; i < rows; ++i, sums += NNP_PANEL_WIDTH) {
    float* row = y + i * stride;
    if (count < NNP_LANES) {
      for (int j = 0; j < count; ++j) row[j] = sums[j];
      continue;
    }
    /* The last vector may overlap the one before. */
    for (int j = 0; j < NNP_PANEL_WIDTH - NNP_LANES; j += NNP_LANES) {
      if (j < count - NNP_LANES) nnp_store(row + j, nnp_load(sums + j));
    }
    nnp_store(row + count - NNP_LANES, nnp_load(sums + count - NNP_LANES));
  }
}

/* Turns `count` columns of a tile, which it overwrites, into the elements of y that start at `row`
 * and `column`. */
static inline void nnp_finish_tile(const nnp_epilogue* epilogue, int64_t row, int64_t column,
                                   float* sums, int rows, int count) {
  if (epilogue->bias) nnp_add_to_tile(sums, rows, count, epilogue->bias + column, 0);
  if (epilogue->residual) {
    const int64_t stride = epilogue->residual_stride;
    nnp_add_to_tile(sums, rows, count, epilogue->residual + row * stride + column, stride);
  }
  nnp_activate_sums(epilogue->activation, sums, rows * NNP_PANEL_WIDTH);
  nnp_store_tile(sums, rows, count, epilogue->y + row * epilogue->y_stride + column,
                 epilogue->y_stride);
}

/* The same for any rows and the columns that are `left`. Whole tiles get constant bounds. */
static inline void nnp_finish_rows(const nnp_epilogue* epilogue, int64_t row, int64_t column,
                                   float* sums, int rows, int64_t left) {
  if (NNP_LANES > 1 && rows == NNP_TILE_ROWS && left >= NNP_PANEL_WIDTH) {
    nnp_finish_tile(epilogue, row, column, sums, NNP_TILE_ROWS, NNP_PANEL_WIDTH);
  } else {
    nnp_finish_tile(epilogue, row, column, sums, rows, nnp_at_most(left, NNP_PANEL_WIDTH));
  }
}

#endif
