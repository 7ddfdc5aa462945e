/* How a product with Int16 weights turns its rows into 16-bit integers, or words. C99.
 *
 * Each term is first multiplied by the weights' row scale. So an input that is huge because its
 * weights are tiny does not take the digits of the others.
 *
 * Each row then has a step of its own for each block of the weights. Its codes keep the limits of
 * schema/narrow_panels.h, as a column's do, so their sum of products is exact in 32 bits:
 *
 *   y += (sum * the column's scale) * the row's step
 *
 * All sets round alike, and so give the same bits. */
#ifndef NNPLAY_SCHEMA_WORDS_H
#define NNPLAY_SCHEMA_WORDS_H

#include <float.h>
#include <math.h>
#include <string.h>

#include "schema/narrow_panels.h"

/* Squares are added in so many lanes, and each run's part of a block starts in the first. Then the
 * upper half of the lanes is added to the lower, until one is left. */
enum { NNP_WORD_LANES = 16 };

/* What one code stands for, from the sum of the terms' squares and their largest magnitude. NaN if
 * a term is not finite. A code is the term times (1 / step), rounded to the nearest even. */
static inline float nnp_word_step(float squares, float largest, float root_of_terms) {
  const float by_norm = sqrtf(squares) * (1 / (float)NNP_WORD_NORM);
  /* For terms whose squares could leave float32's range. */
  const float by_bound = largest * (root_of_terms * (1 / (float)NNP_WORD_NORM));
  const float by_largest = largest * (1 / (float)NNP_LARGEST_WORD);
  const int is_moderate = (largest > 0x1p-40F) & (largest < 0x1p40F);
  const int is_finite = (squares >= 0) & (largest <= FLT_MAX);
  float step = is_moderate ? by_norm : by_bound;
  step = step > by_largest ? step : by_largest;
  step = step > FLT_MIN ? step : FLT_MIN;
  return is_finite ? step : NAN;
}

/* The nearest code, as 16 bits. The sum has no bits left for a fraction. */
static inline uint32_t nnp_word_bits(float steps) {
  const float shifted = steps + 0x1.8p23F;
  uint32_t bits = 0;
  memcpy(&bits, &shifted, sizeof bits);
  return bits & 0xffff;
}

/* The fewest blocks of like size for k rows, in whole vectors of codes. */
static inline int64_t nnp_word_block(int64_t k) {
  const int64_t blocks = (k + NNP_WORD_DEPTH - 1) / NNP_WORD_DEPTH;
  const int64_t block = ((k + blocks - 1) / blocks + 31) / 32 * 32;
  return block < k ? block : k;
}

/* Marks a loop that compilers vectorise only if they have not unrolled it first. */
#if defined(__GNUC__)
#define NNP_ROLLED _Pragma("GCC unroll 1")
#else
#define NNP_ROLLED
#endif

/* Fills in the pair sums of a block of so many rows, from its codes. */
static inline void nnp_write_pair_sums(uint8_t* block, int64_t rows) {
  uint32_t sums[NNP_PANEL_WIDTH] = {0};
  for (int64_t row = 0; row + 6 <= rows + rows % 2; row += 6) {
    int32_t twos[2][NNP_PANEL_WIDTH];
    memcpy(twos, block + nnp_word_offset(row, 0), sizeof twos);
    NNP_ROLLED
    for (int j = 0; j < NNP_PANEL_WIDTH; ++j) {
      sums[j] += (uint32_t)((int16_t)twos[0][j] * (int16_t)twos[1][j]) +
                 (uint32_t)((twos[0][j] >> 16) * (twos[1][j] >> 16));
    }
  }
  memcpy(block + NNP_NARROW_SCALE_BYTES, sums, sizeof sums);
}

#endif
