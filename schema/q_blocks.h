/* The blocks of Q4 and Q8 panels, which a product multiplies by rows of bytes. C99.
 *
 * A block has 32 rows, and the last is filled up with codes of zero:
 *
 *   block = [16 float16 scales] [16 float16 zeros, if there are any] [its lines]
 *
 * A code stands for (code - zero) * (scale * unit). It is stored with 8 or 128 added, so without a
 * sign. A line has 64 bytes: for each column, its codes of four rows, as a dot product instruction
 * takes them. Q8 has 8 lines. Q4 has 4, with rows 0 to 15 in the low nibbles and the others in the
 * high ones.
 *
 * A product may round each 32 terms of a row to signed bytes, under a scale of their own, and then
 * sums a block exactly. For Q4 that scale is a power of two, and the largest byte is from 60 to
 * 120. If a term is not finite, or for Q4 is above 2^110, all the row's results are NaN. */
#ifndef NNPLAY_SCHEMA_Q_BLOCKS_H
#define NNPLAY_SCHEMA_Q_BLOCKS_H

#include "schema/narrow_panels.h"

enum { NNP_Q_LINE_ROWS = 4, NNP_Q_LINE_BYTES = NNP_Q_LINE_ROWS * NNP_PANEL_WIDTH };

/* Where a code is: in a 32-bit word for each column, from `line` bytes past the header on. */
typedef struct nnp_q_place {
  int64_t line;
  int shift;
  uint32_t mask;
  /* What has been added to the code. */
  int32_t offset;
} nnp_q_place;

static inline nnp_q_place nnp_q_place_of(nnp_weight_format type, int64_t row) {
  const int half = NNP_Q_BLOCK / 2;
  const int nibbles = type == NNP_WEIGHTS_Q4;
  const nnp_q_place place = {(nibbles ? row % half : row) / NNP_Q_LINE_ROWS * NNP_Q_LINE_BYTES,
                             (int)(row % NNP_Q_LINE_ROWS * 8) + (nibbles && row >= half ? 4 : 0),
                             nibbles ? 15U : 255U, nibbles ? 8 : 128};
  return place;
}

#endif
