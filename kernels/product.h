/* The matrix product on packed weights, which is also the arithmetic of a convolution. */
#ifndef NNPLAY_KERNELS_PRODUCT_H
#define NNPLAY_KERNELS_PRODUCT_H

#include <stdint.h>

#include "kernels/epilogue.h"
#include "kernels/winograd.h"

/* y = epilogue(a b) for one block of rows, which the caller sizes for the cache.
 *
 * A row of a is `runs` pieces of `run_length` floats, each found through a pointer of its own. An
 * ordinary matrix has one run, and a convolution one for each tap, so its input is never unfolded.
 * The order in which an element's terms are added depends on `runs` and `run_length` alone: a
 * product may be cut anywhere between rows or panels without changing a bit. */
typedef struct nnp_product {
  int64_t rows;
  int64_t columns;
  int64_t runs;
  int64_t run_length;
  /* Run r of row i starts at a[r * rows + i] + a_offset. */
  const float* const* a;
  int64_t a_offset;
  /* (runs * run_length) x columns, in the panels of schema/panels.h. */
  const float* b;
  nnp_epilogue epilogue;
} nnp_product;

enum {
  /* Every set's tiles fill a block whose rows are a multiple of this. */
  NNP_PRODUCT_ROW_MULTIPLE = 24,
  /* The most terms that are added in one pass over the panels. A longer sum takes several, so that
   * the part of a that is in use stays in L2. */
  NNP_PRODUCT_PASS_DEPTH = 768
};

typedef struct nnp_product_kernels {
  void (*multiply)(const nnp_product* product);

  /* Puts a k x n matrix with any strides into panels: k * nnp_padded_columns(n) floats. */
  void (*pack)(const float* b, int64_t k, int64_t n, int64_t k_stride, int64_t n_stride,
               float* packed);

  /* Winograd's input transform. It gives every result, takes only y from the epilogue, and may
   * write on to the next multiple of 16 channels. */
  void (*spread)(const nnp_winograd_pass* pass);

  /* Winograd's output transform. It may read x on to the next multiple of 16 channels. */
  void (*gather)(const nnp_winograd_pass* pass);
} nnp_product_kernels;

#endif
