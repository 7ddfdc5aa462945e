/* Reads a panel of schema/narrow_panels.h as floats, a row at a time. */
#ifndef NNPLAY_KERNELS_PORTABLE_NARROW_WEIGHTS_H
#define NNPLAY_KERNELS_PORTABLE_NARROW_WEIGHTS_H

#include <string.h>

#include "kernels/portable/conversions.h"
#include "schema/narrow_panels.h"

typedef struct nnp_narrow_reader {
  const nnp_narrow_format* format;
  const uint8_t* block;
  /* Within that block. */
  int64_t row;
} nnp_narrow_reader;

static inline nnp_narrow_reader nnp_narrow_reader_at(const nnp_narrow_format* format,
                                                     const uint8_t* panel, int64_t row) {
  const nnp_narrow_reader reader = {
      format, panel + row / format->block * nnp_narrow_block_bytes(format), row % format->block};
  return reader;
}

static inline void nnp_widen_halves(nnp_narrow_type type, const uint8_t* row, float* weights) {
  uint16_t halves[NNP_PANEL_WIDTH];
  memcpy(halves, row, sizeof halves);
  for (int j = 0; j < NNP_PANEL_WIDTH; ++j) {
    if (type == NNP_NARROW_F16) {
      weights[j] = nnp_from_f16(halves[j]);
    } else {
      weights[j / 2 + j % 2 * NNP_NARROW_PAIRS] = nnp_from_bf16(halves[j]);
    }
  }
}

static inline void nnp_widen_codes(const nnp_narrow_format* format, const uint8_t* header,
                                   const uint8_t* row, float* weights) {
  float scales[NNP_PANEL_WIDTH];
  float zeros[NNP_PANEL_WIDTH] = {0};
  memcpy(scales, header, sizeof scales);
  if (format->has_zeros) memcpy(zeros, header + sizeof scales, sizeof zeros);
  if (format->type == NNP_NARROW_INT8) {
    for (int j = 0; j < NNP_PANEL_WIDTH; ++j) weights[j] = (float)((row[j] ^ 128) - 128);
  } else {
    for (int j = 0; j < NNP_NARROW_PAIRS; ++j) {
      weights[j] = (float)(((row[j] & 15) ^ 8) - 8);
      weights[j + NNP_NARROW_PAIRS] = (float)(((row[j] >> 4) ^ 8) - 8);
    }
  }
  for (int j = 0; j < NNP_PANEL_WIDTH; ++j) weights[j] = (weights[j] - zeros[j]) * scales[j];
}

/* Gives the 16 weights of a row, and moves on to the next. */
static inline void nnp_read_narrow_row(nnp_narrow_reader* reader, float* weights) {
  const nnp_narrow_format* format = reader->format;
  const uint8_t* row = reader->block + nnp_narrow_header_bytes(format) +
                       reader->row * nnp_narrow_row_bytes(format->type);
  if (format->type < NNP_NARROW_INT8) {
    nnp_widen_halves(format->type, row, weights);
  } else {
    nnp_widen_codes(format, reader->block, row, weights);
  }
  if (++reader->row < format->block) return;
  reader->block += nnp_narrow_block_bytes(format);
  reader->row = 0;
}

#endif
