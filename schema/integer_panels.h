/* The packed layout of int8 weights for the integer product. C99, like panels.h.
 *
 * A k x n matrix is cut into the panels of panels.h, and k is padded with zeros to a multiple of 8.
 * A panel is stored as [k / 4][width][4]: four terms of a column fill one 32-bit lane, which is
 * what AVX2's vpmaddubsw, VNNI's vpdpbusd and NEON's sdot multiply.
 *
 * vpmaddubsw adds two products in 16 bits, and saturates. A group of weights has *headroom* if its
 * positive members add up to at most 128 and its negative ones to at least -128, since no bytes can
 * then take the sum of their products past 16 bits. Of each 8 terms of a column,
 *   the pairs are {0, 1}, {2, 3}, {4, 5} and {6, 7};
 *   the quads are {0, 1, 4, 5} and {2, 3, 6, 7}, which spare every other widening addition. */
#ifndef NNPLAY_SCHEMA_INTEGER_PANELS_H
#define NNPLAY_SCHEMA_INTEGER_PANELS_H

#include "schema/panels.h"

enum { NNP_LANE_TERMS = 4, NNP_TERM_MULTIPLE = 8, NNP_HEADROOM_LIMIT = 128 };

/* Numbered as the schema's Headroom. */
typedef enum nnp_headroom { NNP_NO_HEADROOM, NNP_PAIR_HEADROOM, NNP_QUAD_HEADROOM } nnp_headroom;

/* The rows that are stored for a matrix of k. */
static inline int64_t nnp_padded_terms(int64_t k) {
  return (k + NNP_TERM_MULTIPLE - 1) / NNP_TERM_MULTIPLE * NNP_TERM_MULTIPLE;
}

/* Where term `row` of column `lane` lies in a panel of this width. */
static inline int64_t nnp_integer_position(int64_t row, int64_t lane, int64_t width) {
  return (row / NNP_LANE_TERMS * width + lane) * NNP_LANE_TERMS + row % NNP_LANE_TERMS;
}

/* The number of the pair or quad that a term belongs to. */
static inline int64_t nnp_headroom_group(nnp_headroom headroom, int64_t row) {
  return headroom == NNP_QUAD_HEADROOM ? row / 8 * 2 + row / 2 % 2 : row / 2;
}

#endif
