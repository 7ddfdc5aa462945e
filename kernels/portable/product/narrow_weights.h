/* Reads a panel of schema/narrow_panels.h as floats, some rows at a time. */
#ifndef NNPLAY_KERNELS_PORTABLE_NARROW_WEIGHTS_H
#define NNPLAY_KERNELS_PORTABLE_NARROW_WEIGHTS_H

#include <stddef.h>
#include <string.h>

#include "kernels/portable/conversions.h"
#include "kernels/portable/lanes.h"
#include "kernels/product.h"
#include "schema/q_blocks.h"

typedef struct nnp_narrow_reader {
  const nnp_packing* format;
  const uint8_t* block;
  /* Within that block. */
  int64_t row;
  /* Null, or that row's. */
  const float* row_scale;
} nnp_narrow_reader;

static inline nnp_narrow_reader nnp_narrow_reader_at(const nnp_narrow_weights* b,
                                                     const uint8_t* panel, int64_t row) {
  const nnp_packing* format = &b->format;
  const nnp_narrow_reader reader = {
      format, panel + row / format->block * nnp_narrow_block_bytes(format), row % format->block,
      b->row_scales ? b->row_scales + row : NULL};
  return reader;
}

static inline uint16_t nnp_half_at(const uint8_t* halves, ptrdiff_t index) {
  uint16_t half;
  memcpy(&half, halves + 2 * index, sizeof half);
  return half;
}

/* The CPU's own widening of 8 float16, which is 0 unless the compiler may use it. */
#if defined(__GNUC__) && defined(__F16C__)
static inline void nnp_widen_eight(const uint8_t* halves, float* y) {
  short eight __attribute__((vector_size(16)));
  memcpy(&eight, halves, sizeof eight);
  nnp_store(y, __builtin_ia32_vcvtph2ps256(eight));
}
#define NNP_WIDEN_EIGHT(halves, y) (nnp_widen_eight(halves, y), 1)
#else
#define NNP_WIDEN_EIGHT(halves, y) 0
#endif

/* Widens `count` rows of one block, to the numbers that they hold. */
static inline void nnp_widen_rows(nnp_weight_format type, const uint8_t* NNP_UNALIASED rows,
                                  ptrdiff_t count, float* NNP_UNALIASED weights) {
  const ptrdiff_t size = count * NNP_PANEL_WIDTH;
  if (type == NNP_WEIGHTS_FLOAT16) {
    ptrdiff_t i = 0;
    while (i < size && NNP_WIDEN_EIGHT(rows + 2 * i, weights + i)) i += 8;
    for (; i < size; ++i) weights[i] = nnp_from_f16(nnp_half_at(rows, i));
  } else if (type == NNP_WEIGHTS_INT8) {
    for (ptrdiff_t i = 0; i < size; ++i) weights[i] = (float)((rows[i] ^ 128) - 128);
  } else if (type == NNP_WEIGHTS_BFLOAT16) {
    for (ptrdiff_t i = 0; i < size; i += NNP_PANEL_WIDTH) {
      for (ptrdiff_t j = 0; j < NNP_NARROW_PAIRS; ++j) {
        weights[i + j] = nnp_from_bf16(nnp_half_at(rows, i + 2 * j));
        weights[i + j + NNP_NARROW_PAIRS] = nnp_from_bf16(nnp_half_at(rows, i + 2 * j + 1));
      }
    }
  } else {
    for (ptrdiff_t i = 0; i < size; i += NNP_PANEL_WIDTH, rows += NNP_NARROW_PAIRS) {
      for (ptrdiff_t j = 0; j < NNP_NARROW_PAIRS; ++j) {
        weights[i + j] = (float)(((rows[j] & 15) ^ 8) - 8);
        weights[i + j + NNP_NARROW_PAIRS] = (float)(((rows[j] >> 4) ^ 8) - 8);
      }
    }
  }
}

/* The same for a block of Int16, from its row `first` on. */
static inline void nnp_widen_words(const uint8_t* block, int64_t first, ptrdiff_t count,
                                   float* weights) {
  for (ptrdiff_t i = 0; i < count; ++i) {
    const uint8_t* row = block + nnp_word_offset(first + i, 0);
    for (ptrdiff_t j = 0; j < NNP_PANEL_WIDTH; ++j) {
      *weights++ = (float)((nnp_half_at(row, 2 * j) ^ 0x8000) - 0x8000);
    }
  }
}

/* Turns `count` rows of codes into what they stand for. */
static inline void nnp_scale_codes(const uint8_t* header, int has_zeros, ptrdiff_t count,
                                   float* weights) {
  for (size_t j = 0; j < NNP_PANEL_WIDTH; j += NNP_LANES) {
    nnp_lanes scales;
    nnp_lanes zeros = {0};
    memcpy(&scales, header + j * sizeof(float), sizeof scales);
    if (has_zeros)
      memcpy(&zeros, header + NNP_NARROW_SCALE_BYTES + j * sizeof(float), sizeof zeros);
    for (ptrdiff_t i = 0; i < count; ++i) {
      float* codes = weights + i * NNP_PANEL_WIDTH + j;
      nnp_store(codes, (nnp_load(codes) - zeros) * scales);
    }
  }
}

/* Gives the weights of `count` rows of a block of Q4 or Q8, from its row `first` on. */
static inline void nnp_widen_q_block(const nnp_packing* format, const uint8_t* block, int64_t first,
                                     ptrdiff_t count, float* weights) {
  const uint8_t* lines = block + nnp_narrow_header_bytes(format);
  float scales[2 * NNP_PANEL_WIDTH] = {0};
  const float* zeros = scales + NNP_PANEL_WIDTH;
  nnp_widen_rows(NNP_WEIGHTS_FLOAT16, block, format->has_zeros ? 2 : 1, scales);
  for (ptrdiff_t i = 0; i < count; ++i, weights += NNP_PANEL_WIDTH) {
    const nnp_q_place place = nnp_q_place_of(format->type, first + i);
    uint32_t words[NNP_PANEL_WIDTH];
    memcpy(words, lines + place.line, sizeof words);
    for (ptrdiff_t j = 0; j < NNP_PANEL_WIDTH; ++j) {
      const int32_t code = (int32_t)(words[j] >> place.shift & place.mask) - place.offset;
      weights[j] = ((float)code - zeros[j]) * (scales[j] * format->unit);
    }
  }
}

/* Gives the 16 weights of each of the next `count` rows. */
static inline void nnp_read_narrow_rows(nnp_narrow_reader* reader, int64_t count, float* weights) {
  const nnp_packing* format = reader->format;
  while (count > 0) {
    const int64_t left = format->block - reader->row;
    const ptrdiff_t rows = (ptrdiff_t)(count < left ? count : left);
    const uint8_t* first = reader->block + nnp_narrow_header_bytes(format) +
                           reader->row * nnp_narrow_row_bytes(format->type);
    if (nnp_is_q(format->type)) {
      nnp_widen_q_block(format, reader->block, reader->row, rows, weights);
    } else if (format->type == NNP_WEIGHTS_INT16) {
      nnp_widen_words(reader->block, reader->row, rows, weights);
    } else {
      nnp_widen_rows(format->type, first, rows, weights);
    }
    if (nnp_traits_of(format->type).has_scales && !nnp_is_q(format->type)) {
      nnp_scale_codes(reader->block, format->has_zeros, rows, weights);
    }
    for (ptrdiff_t i = 0; reader->row_scale != NULL && i < rows; ++i) {
      const float scale = *reader->row_scale++;
      for (ptrdiff_t j = 0; j < NNP_PANEL_WIDTH; ++j) weights[i * NNP_PANEL_WIDTH + j] *= scale;
    }
    weights += rows * NNP_PANEL_WIDTH;
    count -= rows;
    reader->row += rows;
    if (reader->row < format->block) continue;
    reader->block += nnp_narrow_block_bytes(format);
    reader->row = 0;
  }
}

#endif
