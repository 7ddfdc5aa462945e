/* The packed layout of float weights, Panels16. C99, since the portable kernels use it.
 *
 * A k x n matrix is cut into panels of 16 columns, stored one after another, each as [k][16]. A
 * row of a panel is two AVX2 vectors, four NEON or one AVX-512, so one file suits them all. If 8
 * columns or fewer are left, the last panel is [k][8]. Columns past n are zero. */
#ifndef NNPLAY_SCHEMA_PANELS_H
#define NNPLAY_SCHEMA_PANELS_H

#include <stdint.h>

enum { NNP_PANEL_WIDTH = 16, NNP_HALF_PANEL_WIDTH = 8 };

/* The columns that are stored for a matrix of n. */
static inline int64_t nnp_padded_columns(int64_t n) {
  return (n + NNP_HALF_PANEL_WIDTH - 1) / NNP_HALF_PANEL_WIDTH * NNP_HALF_PANEL_WIDTH;
}

/* The width of the panel that starts at `column`, a multiple of 16. It begins column * k floats
 * into the packed matrix. */
static inline int64_t nnp_panel_width(int64_t n, int64_t column) {
  return n - column > NNP_HALF_PANEL_WIDTH ? NNP_PANEL_WIDTH : NNP_HALF_PANEL_WIDTH;
}

#endif
