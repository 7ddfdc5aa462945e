/* Makes a panel of Int16 weights from floats, as a run goes. Each set compiles this one source. */
#ifndef NNPLAY_KERNELS_WORD_PANELS_H
#define NNPLAY_KERNELS_WORD_PANELS_H

#include <stddef.h>
#include <string.h>

#include "schema/words.h"

/* `rows` has 16 floats for each of `count` rows, and then zeros up to an even count. */
static inline void nnp_code_block(const float* rows, ptrdiff_t count, uint8_t* block) {
  float squares[NNP_PANEL_WIDTH] = {0};
  float largest[NNP_PANEL_WIDTH] = {0};
  for (const float* x = rows; x != rows + count * NNP_PANEL_WIDTH; x += NNP_PANEL_WIDTH) {
    NNP_ROLLED
    for (int j = 0; j < NNP_PANEL_WIDTH; ++j) {
      squares[j] += x[j] * x[j];
      largest[j] = fabsf(x[j]) > largest[j] ? fabsf(x[j]) : largest[j];
    }
  }
  const float root = sqrtf((float)count);
  float scales[NNP_PANEL_WIDTH];
  float factors[NNP_PANEL_WIDTH];
  NNP_ROLLED
  for (int j = 0; j < NNP_PANEL_WIDTH; ++j) {
    scales[j] = nnp_word_step(squares[j], largest[j], root);
    factors[j] = 1 / scales[j];
  }
  memcpy(block, scales, sizeof scales);
  uint8_t* to = block + NNP_WORD_HEADER_BYTES;
  for (ptrdiff_t row = 0; row < count; row += 2, to += sizeof(uint32_t[NNP_PANEL_WIDTH])) {
    const float* x = rows + row * NNP_PANEL_WIDTH;
    uint32_t twos[NNP_PANEL_WIDTH];
    NNP_ROLLED
    for (int j = 0; j < NNP_PANEL_WIDTH; ++j) {
      twos[j] = nnp_word_bits(x[j] * factors[j]) |
                nnp_word_bits(x[j + NNP_PANEL_WIDTH] * factors[j]) << 16;
    }
    memcpy(to, twos, sizeof twos);
  }
  nnp_write_pair_sums(block, count);
}

static inline void nnp_code_panel(const float* rows, int64_t k, const nnp_packing* format,
                                  uint8_t* panel) {
  for (int64_t first = 0; first < k; first += format->block) {
    const int64_t count = k - first < format->block ? k - first : format->block;
    nnp_code_block(rows + first * NNP_PANEL_WIDTH, (ptrdiff_t)count, panel);
    panel += nnp_narrow_block_bytes(format);
  }
}

#endif
