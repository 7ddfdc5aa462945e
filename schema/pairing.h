/* What a file adds to float32 panels so that a player may pair the terms of their sums. C99.
 *
 * A k x n matrix, with n a multiple of 16, is cut into parts of NNP_PAIRING_DEPTH rows, the last of
 * which may be shorter. In each whole three rows of a part, the first two are a pair. The *pair
 * sums* are a matrix of parts x n, itself in panels: the sum of b0 b1 over each part's pairs. */
#ifndef NNPLAY_SCHEMA_PAIRING_H
#define NNPLAY_SCHEMA_PAIRING_H

#include <stdint.h>

enum {
  NNP_PAIRING_DEPTH = 768,
  /* A product of fewer rows waits for its weights, and gains nothing by pairing. */
  NNP_PAIRING_LEAST_ROWS = 48
};

static inline int64_t nnp_pairing_parts(int64_t k) {
  return (k + NNP_PAIRING_DEPTH - 1) / NNP_PAIRING_DEPTH;
}

#endif
