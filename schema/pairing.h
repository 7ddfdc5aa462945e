/* What a file adds to float32 panels so that a player may pair the terms of their sums. C99.
 *
 * The rows of a k x n matrix, with n a multiple of 16, are cut into *parts*. In each whole three
 * rows of a part, the first two are a pair. The *pair sums* are a matrix of parts x n, by rows: the
 * sum of b0 b1 over each part's pairs, after each column has been divided by its *scale*. That is a
 * power of two, 1 if the file gives none, and 0 for a column of zeros, whose sums are 0 too. */
#ifndef NNPLAY_SCHEMA_PAIRING_H
#define NNPLAY_SCHEMA_PAIRING_H

#include <stdint.h>

enum {
  /* No part has more rows. */
  NNP_PAIRING_DEPTH = 768,
  /* A tap of a convolution with so many channels has parts of its own, so that it can be left out.
   */
  NNP_PAIRING_TAP_CHANNELS = 256,
  /* A product of fewer rows waits for its weights, and gains nothing by pairing. */
  NNP_PAIRING_LEAST_ROWS = 24
};

/* The rows are `segments` runs of `segment_rows`, each cut into parts of `part_rows` and a rest. */
typedef struct nnp_pairing_parts {
  int64_t segments;
  int64_t segment_rows;
  int64_t part_rows;
} nnp_pairing_parts;

/* For a matrix of taps x channels rows, which is not empty. */
static inline nnp_pairing_parts nnp_parts_of(int64_t taps, int64_t channels) {
  const int64_t segments = channels >= NNP_PAIRING_TAP_CHANNELS ? taps : 1;
  const int64_t rows = taps * channels / segments;
  const int64_t parts = (rows + NNP_PAIRING_DEPTH - 1) / NNP_PAIRING_DEPTH;
  /* Whole threes, and whole panels' widths. */
  const nnp_pairing_parts cut = {segments, rows, ((rows + parts - 1) / parts + 47) / 48 * 48};
  return cut;
}

static inline int64_t nnp_part_count(const nnp_pairing_parts* parts) {
  return parts->segments * ((parts->segment_rows + parts->part_rows - 1) / parts->part_rows);
}

/* Whether pairing saves clearly more than it costs to copy a row and to finish its sums. The times
 * are cycles of a Zen 5. */
static inline int nnp_pairing_pays(int64_t k, int64_t n) {
  const double terms = (double)(k < NNP_PAIRING_DEPTH ? k : (int64_t)NNP_PAIRING_DEPTH);
  const double saved = terms * (double)n / 128;
  return n % 16 == 0 && saved >= 1.3 * (terms / 5 + (double)n / 12 + 14);
}

#endif
