/* The tile of the portable integer product: four rows of sums, each as wide as a panel. */
#ifndef NNPLAY_KERNELS_PORTABLE_INTEGER_TILE_H
#define NNPLAY_KERNELS_PORTABLE_INTEGER_TILE_H

#include <stddef.h>

#include "kernels/portable/lanes.h"
#include "kernels/portable/tile.h"
#include "schema/integer_panels.h"

/* nnp_subtract_bytes takes (128 - a) * weight from the sums, for `length` terms of up to four rows.
 * Two such products always fit in 16 bits together, which is where vectors multiply fastest. */
#if defined(__GNUC__) && (defined(__SSE2__) || defined(__aarch64__))
typedef int16_t nnp_shorts __attribute__((vector_size(sizeof(nnp_lanes))));
typedef uint16_t nnp_halves __attribute__((vector_size(sizeof(nnp_lanes))));
typedef int32_t nnp_ints __attribute__((vector_size(sizeof(nnp_lanes))));
typedef uint32_t nnp_words __attribute__((vector_size(sizeof(nnp_lanes))));

/* Each 32-bit lane has four terms: two of these in each of its halves. */
typedef struct nnp_byte_pairs {
  nnp_shorts even;
  nnp_shorts odd;
} nnp_byte_pairs;

static inline nnp_byte_pairs nnp_weight_pairs(const int8_t* b) {
  nnp_halves bytes;
  memcpy(&bytes, b, sizeof bytes);
  const nnp_byte_pairs pairs = {(nnp_shorts)(bytes << 8) >> 8, (nnp_shorts)bytes >> 8};
  return pairs;
}

static inline nnp_words nnp_lane_sums(nnp_byte_pairs a, nnp_byte_pairs b) {
  const nnp_words halves = (nnp_words)(a.even * b.even + a.odd * b.odd);
  return (nnp_words)(((nnp_ints)(halves << 16) >> 16) + ((nnp_ints)halves >> 16));
}

static inline void nnp_subtract_bytes(const uint8_t* const* a, int rows, ptrdiff_t length,
                                      const int8_t* b, int width, uint32_t* sums) {
  const int high = width > NNP_LANES ? NNP_LANES : 0;
  const nnp_words zero = {0};
  for (ptrdiff_t j = 0; j < width; j += 2 * (ptrdiff_t)NNP_LANES) {
    nnp_words lows[NNP_TILE_ROWS];
    nnp_words highs[NNP_TILE_ROWS];
    for (ptrdiff_t i = 0; i < NNP_TILE_ROWS; ++i) {
      memcpy(&lows[i], sums + i * NNP_PANEL_WIDTH + j, sizeof zero);
      memcpy(&highs[i], sums + i * NNP_PANEL_WIDTH + j + high, sizeof zero);
    }
    for (ptrdiff_t k = 0; k < length; k += NNP_LANE_TERMS) {
      const nnp_byte_pairs low_weights = nnp_weight_pairs(b + k * width + j * NNP_LANE_TERMS);
      const nnp_byte_pairs high_weights =
          nnp_weight_pairs(b + k * width + (j + high) * NNP_LANE_TERMS);
      for (int i = 0; i < NNP_TILE_ROWS; ++i) {
        if (i >= rows) continue;
        uint32_t four;
        memcpy(&four, a[i] + k, sizeof four);
        const nnp_halves bytes = (nnp_halves)(zero + four);
        const nnp_byte_pairs terms = {128 - (nnp_shorts)(bytes & 255),
                                      128 - (nnp_shorts)(bytes >> 8)};
        lows[i] -= nnp_lane_sums(terms, low_weights);
        highs[i] -= nnp_lane_sums(terms, high_weights);
      }
    }
    for (ptrdiff_t i = 0; i < NNP_TILE_ROWS; ++i) {
      memcpy(sums + i * NNP_PANEL_WIDTH + j, &lows[i], sizeof zero);
      memcpy(sums + i * NNP_PANEL_WIDTH + j + high, &highs[i], sizeof zero);
    }
  }
}
#else
static inline void nnp_subtract_bytes(const uint8_t* const* a, int rows, ptrdiff_t length,
                                      const int8_t* b, int width, uint32_t* sums) {
  for (int i = 0; i < rows; ++i, sums += NNP_PANEL_WIDTH) {
    const int8_t* weights = b;
    for (const uint8_t* x = a[i]; x < a[i] + length; x += NNP_LANE_TERMS) {
      const int x0 = 128 - x[0], x1 = 128 - x[1], x2 = 128 - x[2], x3 = 128 - x[3];
      for (int j = 0; j < width; ++j, weights += NNP_LANE_TERMS) {
        sums[j] -=
            (uint32_t)(x0 * weights[0] + x1 * weights[1] + x2 * weights[2] + x3 * weights[3]);
      }
    }
  }
}
#endif

#endif
