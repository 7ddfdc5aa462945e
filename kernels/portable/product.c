/* The matrix product and the packing of its weights, in plain C. */
#include "kernels/product.h"

#include "kernels/portable/epilogue.h"
#include "schema/panels.h"

/* Adds one row of a times a panel to `sums`. Callers pass a constant `width`, which lets a compiler
 * keep the sums in vector registers. */
static inline void nnp_sum_panel(const nnp_product* product, int64_t row, const float* panel,
                                 int width, float* sums) {
  for (int64_t run = 0; run < product->runs; ++run) {
    const float* a = product->a[run * product->rows + row] + product->a_offset;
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

extern const nnp_product_kernels nnp_portable_product;
const nnp_product_kernels nnp_portable_product = {nnp_multiply, nnp_pack};
