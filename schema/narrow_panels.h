/* The formats of packed weights, and the layout of those that are narrower than float32. C99.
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
 * Int16 is multiplied as it is, and aligned like floats. Its rows go in twos, with both codes of a
 * column side by side. So its blocks are even but for the last, which is filled up with a row of
 * zeros. In the place of zeros it has 16 pair sums, for Winograd's inner product: a column's sum of
 * c0 c2 + c1 c3 over each six of the block's codes, as an int32 that wraps. After its panels come
 * k floats and zeros up to a multiple of 16, the row scales: what a code stands for is multiplied
 * by its row's too.
 *
 * Q4 and Q8 are multiplied as they are too: see q_blocks.h.
 *
 * To a step, such matrices are an operand [..., size] of the format's element type. */
#ifndef NNPLAY_SCHEMA_NARROW_PANELS_H
#define NNPLAY_SCHEMA_NARROW_PANELS_H

#include <stdint.h>

#include "schema/panels.h"

/* Numbered as the schema's WeightFormat. All kinds of code are signed. */
typedef enum nnp_weight_format {
  NNP_WEIGHTS_FLOAT32,
  NNP_WEIGHTS_FLOAT16,
  NNP_WEIGHTS_BFLOAT16,
  NNP_WEIGHTS_INT8,
  NNP_WEIGHTS_INT4,
  NNP_WEIGHTS_INTEGER8,
  NNP_WEIGHTS_INT16,
  NNP_WEIGHTS_Q4,
  NNP_WEIGHTS_Q8,
  NNP_WEIGHTS_END
} nnp_weight_format;

typedef struct nnp_format_traits {
  char name[8];
  /* The operand's type, numbered as the schema's ElementType. */
  uint8_t element_type;
  /* The bytes of a row of a narrow panel, or 0 if the format has a layout of its own. */
  uint8_t row_bytes;
  uint8_t has_scales;
} nnp_format_traits;

static inline nnp_format_traits nnp_traits_of(nnp_weight_format format) {
  static const nnp_format_traits traits[NNP_WEIGHTS_END] = {
      {"f32", 1, 0, 0},    {"f16", 10, 32, 0}, {"bf16", 16, 32, 0},
      {"int8", 3, 16, 1},  {"int4", 2, 8, 1},  {"integer", 3, 0, 0},
      {"int16", 5, 32, 1}, {"q4", 2, 8, 1},    {"q8", 2, 16, 1}};
  return traits[format];
}

/* As the schema's Packing. A format without scales has one block. */
typedef struct nnp_packing {
  nnp_weight_format type;
  int64_t block;
  int has_zeros;
  float unit;
} nnp_packing;

enum { NNP_Q_BLOCK = 32, NNP_Q_SCALE_BYTES = NNP_PANEL_WIDTH * 2 };

static inline int nnp_is_q(nnp_weight_format type) {
  return type == NNP_WEIGHTS_Q4 || type == NNP_WEIGHTS_Q8;
}

enum { NNP_NARROW_PAIRS = NNP_PANEL_WIDTH / 2, NNP_NARROW_SCALE_BYTES = NNP_PANEL_WIDTH * 4 };

/* The limits of a column's block of Int16. */
enum {
  NNP_WORD_DEPTH = 768,
  /* The Euclidean norm before rounding. By Cauchy-Schwarz, a product of two such fits in int32. */
  NNP_WORD_NORM = 46000,
  /* Two such codes can be added in 16 bits. */
  NNP_LARGEST_WORD = 16383,
  NNP_WORD_HEADER_BYTES = 2 * NNP_NARROW_SCALE_BYTES
};

/* Where the code of an Int16 block's row and column is, from the start of the block. */
static inline int64_t nnp_word_offset(int64_t row, int64_t column) {
  return NNP_WORD_HEADER_BYTES + ((row / 2 * NNP_PANEL_WIDTH + column) * 2 + row % 2) * 2;
}

static inline int64_t nnp_narrow_row_bytes(nnp_weight_format type) {
  return nnp_traits_of(type).row_bytes;
}

/* What comes before the rows of a block. */
static inline int64_t nnp_narrow_header_bytes(const nnp_packing* format) {
  if (!nnp_traits_of(format->type).has_scales) return 0;
  if (format->type == NNP_WEIGHTS_INT16) return NNP_WORD_HEADER_BYTES;
  const int64_t line =
      nnp_is_q(format->type) ? (int)NNP_Q_SCALE_BYTES : (int)NNP_NARROW_SCALE_BYTES;
  return format->has_zeros ? 2 * line : line;
}

static inline int64_t nnp_narrow_block_bytes(const nnp_packing* format) {
  return nnp_narrow_header_bytes(format) + format->block * nnp_narrow_row_bytes(format->type);
}

/* Whether k rows can be cut into such blocks. */
static inline int nnp_blocks_fit(const nnp_packing* format, int64_t k) {
  if (nnp_is_q(format->type)) return format->block == NNP_Q_BLOCK && k > 0;
  if (format->block < 1 || format->block > k) return 0;
  return format->type != NNP_WEIGHTS_INT16 ||
         (format->block <= NNP_WORD_DEPTH && (format->block % 2 == 0 || format->block == k) &&
          !format->has_zeros);
}

static inline int64_t nnp_narrow_panel_bytes(const nnp_packing* format, int64_t k) {
  const int64_t blocks = (k + format->block - 1) / format->block;
  if (nnp_is_q(format->type)) return blocks * nnp_narrow_block_bytes(format);
  const int64_t rows = format->type == NNP_WEIGHTS_INT16 ? k + k % 2 : k;
  return blocks * nnp_narrow_header_bytes(format) + rows * nnp_narrow_row_bytes(format->type);
}

/* The bytes of a matrix's panels, and of the row scales that follow them. */
static inline int64_t nnp_narrow_panels_bytes(const nnp_packing* format, int64_t k, int64_t n) {
  return (n + NNP_PANEL_WIDTH - 1) / NNP_PANEL_WIDTH * nnp_narrow_panel_bytes(format, k);
}
static inline int64_t nnp_row_scales_bytes(const nnp_packing* format, int64_t k) {
  const int64_t lines = (k + NNP_PANEL_WIDTH - 1) / NNP_PANEL_WIDTH;
  return format->type == NNP_WEIGHTS_INT16 ? lines * NNP_NARROW_SCALE_BYTES : 0;
}

#endif
