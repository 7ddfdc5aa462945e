/* The packed layout of weights that are narrower than float32. C99, as panels.h is.
 *
 * A k x n matrix is cut into panels of 16 columns, the last one too, stored one after another.
 * Columns past n are zero. A panel is cut along k into blocks, of which the last may be short:
 *
 *   block = [16 float scales, for codes] [16 float zeros, if there are any] [its rows]
 *
 * A code stands for (code - zero) * scale, each operation rounded. Nothing need be aligned but
 * 16-bit floats. The rows are laid out so that vectors of any width up to 8 unpack them in place:
 *
 *   F16, Int8   the 16 columns in order
 *   BF16, Int4  8 pairs, of which pair j has column j in its low half and j + 8 in its high half
 *
 * To a step, such matrices are an operand [..., size] of type F16, BF16, I8, or U8 for Int4. For
 * codes, the step has two more arguments: the rows of a block, and whether there are zeros. */
#ifndef NNPLAY_SCHEMA_NARROW_PANELS_H
#define NNPLAY_SCHEMA_NARROW_PANELS_H

#include <stdint.h>

#include "schema/panels.h"

/* Both kinds of code are signed. */
typedef enum nnp_narrow_type {
  NNP_NARROW_F16,
  NNP_NARROW_BF16,
  NNP_NARROW_INT8,
  NNP_NARROW_INT4
} nnp_narrow_type;

typedef struct nnp_narrow_format {
  nnp_narrow_type type;
  /* The rows of a block, from 1 to k. */
  int64_t block;
  int has_zeros;
} nnp_narrow_format;

enum { NNP_NARROW_PAIRS = NNP_PANEL_WIDTH / 2, NNP_NARROW_SCALE_BYTES = NNP_PANEL_WIDTH * 4 };

static inline int64_t nnp_narrow_row_bytes(nnp_narrow_type type) {
  return type == NNP_NARROW_INT4 ? 8 : type == NNP_NARROW_INT8 ? 16 : 32;
}

/* What comes before the rows of a block. */
static inline int64_t nnp_narrow_header_bytes(const nnp_narrow_format* format) {
  if (format->type < NNP_NARROW_INT8) return 0;
  return format->has_zeros ? 2 * NNP_NARROW_SCALE_BYTES : NNP_NARROW_SCALE_BYTES;
}

static inline int64_t nnp_narrow_block_bytes(const nnp_narrow_format* format) {
  return nnp_narrow_header_bytes(format) + format->block * nnp_narrow_row_bytes(format->type);
}

static inline int64_t nnp_narrow_panel_bytes(const nnp_narrow_format* format, int64_t k) {
  const int64_t blocks = (k + format->block - 1) / format->block;
  return blocks * nnp_narrow_header_bytes(format) + k * nnp_narrow_row_bytes(format->type);
}

#endif
