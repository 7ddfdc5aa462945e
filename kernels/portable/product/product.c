/* The matrix product, the packing of its weights and the Winograd transforms, in plain C. */
#include "kernels/product.h"

#include <math.h>
#include <stddef.h>

#include "kernels/parts.h"
#include "kernels/portable/epilogue.h"
#include "kernels/portable/product/narrow_weights.h"
#include "kernels/portable/product/word_product.h"
#include "kernels/portable/tile.h"
#include "kernels/product_kernel.h"
#include "schema/panels.h"

/* Adds `length` terms of four rows to two vectors of columns: the first, and the one at `high`. The
 * eight sums stay in registers. */
static inline void nnp_add_four_rows(const float* const* a, ptrdiff_t length, const float* b,
                                     int width, int high, float* sums) {
  float* sums1 = sums + NNP_PANEL_WIDTH;
  float* sums2 = sums1 + NNP_PANEL_WIDTH;
  float* sums3 = sums2 + NNP_PANEL_WIDTH;
  nnp_lanes low0 = nnp_load(sums), high0 = nnp_load(sums + high);
  nnp_lanes low1 = nnp_load(sums1), high1 = nnp_load(sums1 + high);
  nnp_lanes low2 = nnp_load(sums2), high2 = nnp_load(sums2 + high);
  nnp_lanes low3 = nnp_load(sums3), high3 = nnp_load(sums3 + high);
  for (ptrdiff_t k = 0; k < length; ++k, b += width) {
    nnp_lanes low_weights = nnp_load(b), high_weights = nnp_load(b + high);
    NNP_KEEP(low_weights);
    NNP_KEEP(high_weights);
    low0 += a[0][k] * low_weights;
    high0 += a[0][k] * high_weights;
    low1 += a[1][k] * low_weights;
    high1 += a[1][k] * high_weights;
    low2 += a[2][k] * low_weights;
    high2 += a[2][k] * high_weights;
    low3 += a[3][k] * low_weights;
    high3 += a[3][k] * high_weights;
  }
  nnp_store_rows(sums, low0, low1, low2, low3);
  nnp_store_rows(sums + high, high0, high1, high2, high3);
}

static inline void nnp_add_one_row(const float* a, ptrdiff_t length, const float* b, int width,
                                   int high, float* sums) {
  nnp_lanes low_sums = nnp_load(sums), high_sums = nnp_load(sums + high);
  for (ptrdiff_t k = 0; k < length; ++k, b += width) {
    low_sums += a[k] * nnp_load(b);
    high_sums += a[k] * nnp_load(b + high);
  }
  nnp_store(sums, low_sums);
  nnp_store(sums + high, high_sums);
}

/* A part of one run of a product's sum, and the rows of a panel that it is multiplied by. */
typedef struct nnp_terms {
  int64_t run;
  int64_t first;
  int64_t length;
  const float* b;
  int width;
} nnp_terms;

/* Adds the terms to the tile that starts at `row`. A short tile repeats its last row. */
static inline void nnp_add_terms(const nnp_product* product, int64_t row, int rows,
                                 const nnp_terms* terms, float* sums) {
  const float* a[NNP_TILE_ROWS];
  for (int i = 0; i < NNP_TILE_ROWS; ++i) {
    a[i] = nnp_run_of(product, row + (i < rows ? i : rows - 1), terms->run) + terms->first;
  }
  const ptrdiff_t length = (ptrdiff_t)terms->length;
  const int width = terms->width;
  const int high = width > NNP_LANES ? NNP_LANES : 0;
  for (int j = 0; j < width; j += 2 * NNP_LANES) {
    if (rows == 1) {
      nnp_add_one_row(a[0], length, terms->b + j, width, high, sums + j);
    } else {
      nnp_add_four_rows(a, length, terms->b + j, width, high, sums + j);
    }
  }
}

static inline void nnp_clear_tile(float* sums) {
  const nnp_lanes zero = {0};
  for (int j = 0; j < NNP_PANEL_WIDTH; j += NNP_LANES)
    nnp_store_rows(sums + j, zero, zero, zero, zero);
}

/* A longer sum is added up in passes, lest its rounding errors pile up in one total. */
enum { NNP_LONGEST_PASS = 2048 };

/* Whether the terms end a pass that is not the last. */
static inline int nnp_ends_pass(const nnp_product* product, const nnp_terms* terms) {
  const int64_t end = terms->first + terms->length;
  if (product->runs * product->run_length <= NNP_LONGEST_PASS) return 0;
  if (end < product->run_length) return end % NNP_LONGEST_PASS == 0;
  return terms->run + 1 < product->runs && (terms->run + 1) * end % NNP_LONGEST_PASS < end;
}

/* Returns the epilogue for a pass that is not the last, and leaves in `rest` that of the next,
 * which takes what this one stores as its residual. */
static inline nnp_epilogue nnp_split_epilogue(nnp_epilogue* rest) {
  nnp_epilogue pass = *rest;
  pass.activation.function = NNP_Identity;
  rest->bias = NULL;
  rest->residual = rest->y;
  rest->residual_stride = rest->y_stride;
  return pass;
}

static void nnp_multiply(const nnp_product* product) {
  const int64_t length = product->run_length;
  for (int64_t column = 0; column < product->columns; column += NNP_PANEL_WIDTH) {
    const float* panel = product->b + column * product->runs * length;
    const int width = (int)nnp_panel_width(product->columns, column);
    for (int64_t row = 0; row < product->rows; row += NNP_TILE_ROWS) {
      const int rows = nnp_at_most(product->rows - row, NNP_TILE_ROWS);
      nnp_epilogue epilogue = product->epilogue;
      nnp_terms terms = {0, 0, 0, panel, width};
      float sums[NNP_TILE_SIZE];
      nnp_clear_tile(sums);
      for (; terms.run < product->runs; ++terms.run) {
        for (terms.first = 0; terms.first < length; terms.first += NNP_LONGEST_PASS) {
          terms.length = nnp_at_most(length - terms.first, NNP_LONGEST_PASS);
          nnp_add_terms(product, row, rows, &terms, sums);
          terms.b += terms.length * width;
          if (!nnp_ends_pass(product, &terms)) continue;
          const nnp_epilogue pass = nnp_split_epilogue(&epilogue);
          /* Not by nnp_finish_block, whose pointer to the sums would keep them out of registers. */
          nnp_finish_rows(&pass, row, column, sums, rows, product->columns - column);
          nnp_clear_tile(sums);
        }
      }
      nnp_finish_rows(&epilogue, row, column, sums, rows, product->columns - column);
    }
  }
}

static void nnp_multiply_series(const nnp_product* first, const nnp_product_series* series) {
  nnp_product product = *first;
  for (int64_t i = 0; i < series->count; ++i) {
    product.a_offset = first->a_offset + i * series->a_step;
    product.epilogue.y = first->epilogue.y + i * series->y_step;
    if (product.epilogue.residual) product.epilogue.residual = product.epilogue.y;
    nnp_multiply(&product);
    product.b += series->b_step;
  }
}

static void nnp_multiply_thin(const nnp_product* product) {
  for (int64_t row = 0; row < product->rows; ++row) {
    float sums[NNP_PRODUCT_THIN_COLUMNS] = {0};
    const float* b = product->b;
    for (int64_t column = 0; column < product->columns; ++column) {
      for (int64_t run = 0; run < product->runs; ++run) {
        const float* a = nnp_run_of(product, row, run);
        for (int64_t first = 0; first < product->run_length; first += NNP_LONGEST_PASS) {
          const int length = nnp_at_most(product->run_length - first, NNP_LONGEST_PASS);
          float sum = 0;
          for (int k = 0; k < length; ++k) sum += a[first + k] * *b++;
          sums[column] += sum;
        }
      }
    }
    nnp_finish_sums(&product->epilogue, row, 0, sums, product->columns);
  }
}

/* Finishes a block of tiles, whose sums then start from zero again. */
static void nnp_finish_block(const nnp_epilogue* epilogue, int64_t row, int64_t column, float* sums,
                             ptrdiff_t rows, int64_t columns) {
  for (ptrdiff_t i = 0; i < rows; i += NNP_TILE_ROWS, sums += NNP_TILE_SIZE) {
    nnp_finish_rows(epilogue, row + i, column, sums, nnp_at_most(rows - i, NNP_TILE_ROWS), columns);
    nnp_clear_tile(sums);
  }
}

/* Takes `block` rows at a time through `depth` widened rows of weights at a time. The scratch has a
 * panel's width of floats for each of both. */
static void nnp_multiply_widened(const nnp_product* product, int block, int depth, float* scratch) {
  const nnp_narrow_weights* b = product->narrow;
  const int64_t bytes = nnp_narrow_panel_bytes(&b->format, product->runs * product->run_length);
  float* weights = scratch + (ptrdiff_t)block * NNP_PANEL_WIDTH;
  memset(scratch, 0, (size_t)block * NNP_PANEL_WIDTH * sizeof *scratch);
  for (int64_t column = 0; column < product->columns; column += NNP_PANEL_WIDTH) {
    const uint8_t* panel = b->panels + column / NNP_PANEL_WIDTH * bytes;
    for (int64_t row = 0; row < product->rows; row += block) {
      const ptrdiff_t rows = nnp_at_most(product->rows - row, block);
      nnp_narrow_reader reader = nnp_narrow_reader_at(b, panel, 0);
      nnp_terms terms = {0, 0, 0, weights, NNP_PANEL_WIDTH};
      nnp_epilogue epilogue = product->epilogue;
      for (; terms.run < product->runs; ++terms.run) {
        for (terms.first = 0; terms.first < product->run_length; terms.first += depth) {
          terms.length = nnp_at_most(product->run_length - terms.first, depth);
          nnp_read_narrow_rows(&reader, terms.length, weights);
          for (ptrdiff_t i = 0; i < rows; i += NNP_TILE_ROWS) {
            nnp_add_terms(product, row + i, nnp_at_most(rows - i, NNP_TILE_ROWS), &terms,
                          scratch + i * NNP_PANEL_WIDTH);
          }
          if (!nnp_ends_pass(product, &terms)) continue;
          const nnp_epilogue pass = nnp_split_epilogue(&epilogue);
          nnp_finish_block(&pass, row, column, scratch, rows, product->columns - column);
        }
      }
      nnp_finish_block(&epilogue, row, column, scratch, rows, product->columns - column);
    }
  }
}

static void nnp_multiply_few(const nnp_product* product) {
  float scratch[3 * NNP_TILE_SIZE];
  nnp_multiply_widened(product, NNP_TILE_ROWS, 2 * NNP_TILE_ROWS, scratch);
}

/* Generated C gives it scratch for no more than these rows: see
 * converter/codegen/steps/packed_product.cpp. */
enum { NNP_WIDENING_BLOCK = 48, NNP_WIDENING_DEPTH = 64 };

static void nnp_multiply_narrow(const nnp_product* product) {
  nnp_multiply_widened(product, NNP_WIDENING_BLOCK, NNP_WIDENING_DEPTH, product->scratch);
}

static void nnp_widen(const nnp_narrow_weights* b, int64_t first, int64_t count, float* rows) {
  nnp_narrow_reader reader = nnp_narrow_reader_at(b, b->panels, first);
  nnp_read_narrow_rows(&reader, count, rows);
}

static void nnp_pack(const float* b, int64_t k, int64_t n, int64_t k_stride, int64_t n_stride,
                     float* packed) {
  for (int64_t column = 0; column < n; column += NNP_PANEL_WIDTH) {
    const int64_t end = column + nnp_panel_width(n, column);
    for (int64_t row = 0; row < k; ++row) {
      for (int64_t j = column; j < end; ++j)
        *packed++ = j < n ? b[row * k_stride + j * n_stride] : 0;
    }
  }
}

/* Serves as both of Winograd's transforms. */
static void nnp_transform(const nnp_winograd_pass* pass) {
  const nnp_winograd_matrix matrix = pass->matrix;
  for (int64_t line = 0; line < pass->lines; ++line) {
    const float* const* pixels = pass->x + line * matrix.columns;
    nnp_epilogue epilogue = pass->epilogue;
    epilogue.y += line * pass->y_line_stride;
    if (epilogue.residual) epilogue.residual += line * pass->residual_line_stride;
    for (int64_t channel = 0; channel < pass->channels; channel += NNP_PANEL_WIDTH) {
      const int64_t left = pass->channels - channel;
      const int64_t count = left < NNP_PANEL_WIDTH ? left : NNP_PANEL_WIDTH;
      for (int64_t result = 0; result < pass->results; ++result) {
        float sums[NNP_PANEL_WIDTH] = {0};
        for (int64_t i = 0; i < matrix.columns; ++i) {
          const float factor = matrix.elements[result * matrix.row_stride + i];
          const float* x = pixels[i] + pass->x_offset + channel;
          if (factor == 0) continue;
          for (int64_t j = 0; j < count; ++j) sums[j] += factor * x[j];
        }
        nnp_finish_sums(&epilogue, result, channel, sums, count);
      }
    }
  }
}

static void nnp_filter_transform(const nnp_filter_pass* pass) {
  for (int64_t at = 0; at < pass->floats; at += NNP_LANES) {
    nnp_lanes taps[NNP_WINOGRAD_MOST_LINES];
    const nnp_lanes zero = {0};
    for (int64_t tap = 0; tap < pass->taps; ++tap) {
      taps[tap] = zero;
      for (int64_t i = 0; i < pass->lines; ++i) {
        const float* x = pass->line[i].first_tap + tap * pass->tap_stride + at;
        taps[tap] += pass->line[i].factor * nnp_load(x);
      }
    }
    for (int64_t point = 0; point < pass->points; ++point) {
      const float* factors = pass->matrix.elements + point * pass->matrix.row_stride;
      nnp_lanes sum = zero;
      for (int64_t tap = 0; tap < pass->taps; ++tap) sum += factors[tap] * taps[tap];
      nnp_store(pass->y + point * pass->point_stride + at, sum);
    }
  }
}

static float nnp_magnitude(const float* x, const float* factors, int64_t count) {
  float largest = 0;
  for (int64_t i = 0; i < count; ++i) {
    largest = nnp_larger_magnitude(largest, fabsf(factors ? x[i] * factors[i] : x[i]));
  }
  return largest;
}

static void nnp_input_transform(const nnp_winograd_pass* pass) {
  nnp_transform(pass);
  for (int64_t i = 0; pass->magnitude && i < pass->lines * pass->matrix.columns; ++i) {
    const float pixel = nnp_magnitude(pass->x[i] + pass->x_offset, NULL, pass->channels);
    *pass->magnitude = nnp_larger_magnitude(*pass->magnitude, pixel);
  }
}

static const nnp_product_tiling nnp_float_tiling = NNP_FLOAT_TILING;
static const nnp_product_kernel nnp_float_list[] = {
    {"words", 1 << NNP_WEIGHTS_INT16, 0, &nnp_float_tiling, 0, 0, 0, nnp_multiply_words, 0, 0,
     nnp_code_words},
    NNP_FLOAT_KERNELS(&nnp_float_tiling, nnp_multiply_thin, nnp_multiply,
                      NNP_NARROW_FORMATS | NNP_Q_FORMATS, nnp_multiply_few, nnp_multiply_narrow),
    {0}};

extern const nnp_product_kernels nnp_portable_product;
const nnp_product_kernels nnp_portable_product = {
    .list = NNP_IF_PORTABLE(PRODUCT, nnp_float_list),
    .multiply = NNP_IF_PORTABLE(PRODUCT, nnp_multiply),
    .multiply_series = NNP_IF_PORTABLE(WINOGRAD, nnp_multiply_series),
    .pack = NNP_IF_PORTABLE(PRODUCT, nnp_pack),
    .input_transform = NNP_IF_PORTABLE(WINOGRAD, nnp_input_transform),
    .output_transform = NNP_IF_PORTABLE(WINOGRAD, nnp_transform),
    .filter_transform = NNP_IF_BUILT(WINOGRAD, nnp_filter_transform),
    .widen = NNP_IF_BUILT(NARROW, nnp_widen),
    .magnitude = nnp_magnitude,
    .lanes = NNP_LANES};
