/* The product in 16-bit integers of schema/words.h, in plain C. */
#include "kernels/portable/product/word_product.h"

#include <string.h>

#include "kernels/portable/epilogue.h"
#include "kernels/word_panels.h"

/* Makes the codes of `count` terms of a row, from the `first` on, and returns their step. */
static float nnp_code_row(const nnp_product* product, int64_t row, int64_t first, int count,
                          int16_t* codes) {
  float terms[NNP_WORD_DEPTH];
  float squares[NNP_WORD_LANES] = {0};
  float largest = 0;
  const float* scales = product->narrow->row_scales;
  for (int at = 0; at < count;) {
    const int64_t offset = (first + at) % product->run_length;
    const float* x = nnp_run_of(product, row, (first + at) / product->run_length) + offset;
    for (int i = 0; i < product->run_length - offset && at < count; ++i, ++at) {
      const float term = terms[at] = scales != NULL ? x[i] * scales[first + at] : x[i];
      squares[i % NNP_WORD_LANES] += term * term;
      largest = fabsf(term) > largest ? fabsf(term) : largest;
    }
  }
  for (int half = NNP_WORD_LANES / 2; half > 0; half /= 2) {
    for (int i = 0; i < half; ++i) squares[i] += squares[i + half];
  }
  const float step = nnp_word_step(squares[0], largest, sqrtf((float)count));
  const float factor = 1 / step;
  for (int i = 0; i < count; ++i) codes[i] = (int16_t)nnp_word_bits(terms[i] * factor);
  if (count % 2 != 0) codes[count] = 0;
  return step;
}

/* A row's codes times one block of a panel. */
static void nnp_multiply_block(const int16_t* codes, int count, float step, const uint8_t* block,
                               float* results) {
  /* Unsigned, since a damaged file's sums may wrap. */
  uint32_t halves[2 * NNP_PANEL_WIDTH] = {0};
  const uint8_t* rows = block + NNP_WORD_HEADER_BYTES;
  for (int k = 0; k < count; k += 2) {
    int16_t weights[2 * NNP_PANEL_WIDTH];
    memcpy(weights, rows, sizeof weights);
    rows += sizeof weights;
    for (int j = 0; j < 2 * NNP_PANEL_WIDTH; j += 2) {
      halves[j] += (uint32_t)(codes[k] * weights[j]);
      halves[j + 1] += (uint32_t)(codes[k + 1] * weights[j + 1]);
    }
  }
  memcpy(results, block, NNP_NARROW_SCALE_BYTES);
  for (ptrdiff_t j = 0; j < NNP_PANEL_WIDTH; ++j) {
    results[j] = (float)(int32_t)(halves[2 * j] + halves[2 * j + 1]) * results[j] * step;
  }
}

void nnp_multiply_words(const nnp_product* product) {
  const nnp_packing* format = &product->narrow->format;
  const int64_t depth = product->runs * product->run_length;
  const int64_t panel_bytes = nnp_narrow_panel_bytes(format, depth);
  const uint8_t* block = product->narrow->panels;
  for (int64_t first = 0; first < depth; first += format->block) {
    const int count = (int)(depth - first < format->block ? depth - first : format->block);
    const nnp_epilogue epilogue = nnp_epilogue_of_terms(product, first, count);
    for (int64_t row = 0; row < product->rows; ++row) {
      int16_t codes[NNP_WORD_DEPTH];
      const float step = nnp_code_row(product, row, first, count, codes);
      for (int64_t column = 0; column < product->columns; column += NNP_PANEL_WIDTH) {
        const int64_t left = product->columns - column;
        float results[NNP_PANEL_WIDTH];
        nnp_multiply_block(codes, count, step, block + column / NNP_PANEL_WIDTH * panel_bytes,
                           results);
        nnp_finish_sums(&epilogue, row, column, results,
                        left < NNP_PANEL_WIDTH ? left : NNP_PANEL_WIDTH);
      }
    }
    block += nnp_narrow_block_bytes(format);
  }
}

void nnp_code_words(const float* rows, int64_t k, const nnp_packing* format, uint8_t* panel) {
  nnp_code_panel(rows, k, format, panel);
}
