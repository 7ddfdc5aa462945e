/* Strided copies of a matrix: rows, fills, transposes, interleaving and reversal. */
#ifndef NNPLAY_KERNELS_COPY_H
#define NNPLAY_KERNELS_COPY_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Strides are in elements. They may be negative, and x's may be zero. Copies are fastest when y's
 * column stride is 1. */
typedef struct nnp_copy_block {
  int64_t size; /* of an element: 1, 2, 4 or 8 bytes */
  int64_t rows;
  int64_t columns;
  int64_t x_row_stride;
  int64_t x_column_stride;
  int64_t y_row_stride;
  int64_t y_column_stride;
} nnp_copy_block;

typedef struct nnp_copy_kernels {
  /* y[row, column] = x[row, column], bit for bit. If an element of y is also another element of
   * x, the values are unspecified. */
  void (*copy)(const nnp_copy_block* block, const void* x, void* y);
} nnp_copy_kernels;

/* The other sets leave rare sizes and strides to this one. */
extern const nnp_copy_kernels nnp_portable_copy;

#ifdef __cplusplus
}
#endif

#endif
