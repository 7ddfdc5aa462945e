/* The matrix product, the packing of its weights and the Winograd transforms, in plain C. */
#include "kernels/product.h"

#include "kernels/portable/epilogue.h"
#include "kernels/portable/narrow_weights.h"
#include "schema/panels.h"

static inline const float* nnp_run_of(const nnp_product* product, int64_t row, int64_t run) {
  const int64_t pointer = product->run_stride != 0 ? row : run * product->rows + row;
  return product->a[pointer] + product->a_offset + run * product->run_stride;
}

/* Adds one row of a times a panel to `sums`. Callers pass a constant `width`, which lets a compiler
 * keep the sums in vector registers. */
static inline void nnp_sum_panel(const nnp_product* product, int64_t row, const float* panel,
                                 int width, float* sums) {
  for (int64_t run = 0; run < product->runs; ++run) {
    const float* a = nnp_run_of(product, row, run);
    for (int64_t k = 0; k < product->run_length; ++k, panel += width) {
      for (int j = 0; j < width; ++j) sums[j] += a[k] * panel[j];
    }
  }
}

static void nnp_multiply(const nnp_product* product) {
  const int64_t depth = product->runs * product->run_length;
  for (int64_t column = 0; column < product->columns; column += NNP_PANEL_WIDTH) {
    const float* panel = product->b + column * depth;
    const int64_t left = product->columns - column;
    const int64_t width = nnp_panel_width(product->columns, column);
    for (int64_t row = 0; row < product->rows; ++row) {
      float sums[NNP_PANEL_WIDTH] = {0};
      if (width == NNP_PANEL_WIDTH) {
        nnp_sum_panel(product, row, panel, NNP_PANEL_WIDTH, sums);
      } else {
        nnp_sum_panel(product, row, panel, NNP_NARROW_PANEL_WIDTH, sums);
      }
      nnp_finish_sums(&product->epilogue, row, column, sums, left < width ? left : width);
    }
  }
}

static void nnp_multiply_series(const nnp_product* first, const nnp_product_series* series) {
  nnp_product product = *first;
  for (int64_t i = 0; i < series->count; ++i) {
    product.a_offset = first->a_offset + i * series->a_step;
    product.epilogue.y = first->epilogue.y + i * series->y_step;
    nnp_multiply(&product);
    product.b += product.runs * product.run_length * nnp_padded_columns(product.columns);
  }
}

static void nnp_multiply_thin(const nnp_product* product) {
  for (int64_t row = 0; row < product->rows; ++row) {
    float sums[NNP_PRODUCT_THIN_COLUMNS] = {0};
    const float* b = product->b;
    for (int64_t column = 0; column < product->columns; ++column) {
      for (int64_t run = 0; run < product->runs; ++run) {
        const float* a = nnp_run_of(product, row, run);
        for (int64_t k = 0; k < product->run_length; ++k) sums[column] += a[k] * *b++;
      }
    }
    nnp_finish_sums(&product->epilogue, row, 0, sums, product->columns);
  }
}

/* A few rows share each widened row of weights, which is all that is ever wide. */
static void nnp_multiply_few(const nnp_product* product, const nnp_narrow_weights* b) {
  const int64_t bytes = nnp_narrow_panel_bytes(&b->format, product->runs * product->run_length);
  for (int64_t column = 0; column < product->columns; column += NNP_PANEL_WIDTH) {
    const uint8_t* panel = b->panels + column / NNP_PANEL_WIDTH * bytes;
    const int64_t left = product->columns - column;
    for (int64_t row = 0; row < product->rows; row += NNP_PRODUCT_FEW_ROWS) {
      const int64_t rest = product->rows - row;
      const int64_t rows = rest < NNP_PRODUCT_FEW_ROWS ? rest : NNP_PRODUCT_FEW_ROWS;
      float sums[NNP_PRODUCT_FEW_ROWS][NNP_PANEL_WIDTH] = {{0}};
      nnp_narrow_reader reader = nnp_narrow_reader_at(&b->format, panel, 0);
      for (int64_t run = 0; run < product->runs; ++run) {
        for (int64_t k = 0; k < product->run_length; ++k) {
          float weights[NNP_PANEL_WIDTH];
          nnp_read_narrow_row(&reader, weights);
          for (int64_t i = 0; i < rows; ++i) {
            const float a = nnp_run_of(product, row + i, run)[k];
            for (int j = 0; j < NNP_PANEL_WIDTH; ++j) sums[i][j] += a * weights[j];
          }
        }
      }
      for (int64_t i = 0; i < rows; ++i) {
        nnp_finish_sums(&product->epilogue, row + i, column, sums[i],
                        left < NNP_PANEL_WIDTH ? left : NNP_PANEL_WIDTH);
      }
    }
  }
}

/* NOLINTNEXTLINE(readability-non-const-parameter): other sets write to the scratch. */
static void nnp_multiply_narrow(const nnp_product* product, const nnp_narrow_weights* b, float* s) {
  (void)s;
  nnp_multiply_few(product, b);
}

static void nnp_widen(const nnp_narrow_weights* b, int64_t first, int64_t count, float* rows) {
  nnp_narrow_reader reader = nnp_narrow_reader_at(&b->format, b->panels, first);
  for (int64_t i = 0; i < count; ++i) nnp_read_narrow_row(&reader, rows + i * NNP_PANEL_WIDTH);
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

extern const nnp_product_kernels nnp_portable_product;
const nnp_product_kernels nnp_portable_product = {
    nnp_multiply,  nnp_multiply_series, nnp_multiply_thin, nnp_pack, nnp_transform,
    nnp_transform, nnp_multiply_narrow, nnp_multiply_few,  nnp_widen};
