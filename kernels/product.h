/* The matrix product on packed weights, which is also the arithmetic of a convolution. */
#ifndef NNPLAY_KERNELS_PRODUCT_H
#define NNPLAY_KERNELS_PRODUCT_H

#include <stddef.h>
#include <stdint.h>

#include "kernels/epilogue.h"
#include "kernels/map.h"
#include "kernels/winograd.h"
#include "schema/narrow_panels.h"
#include "schema/pairing.h"

/* Memory that is worth prefetching. It need not exist, and no result depends on it. */
typedef struct nnp_upcoming {
  const float* start;
  int64_t floats;
} nnp_upcoming;

/* Weights in the layout of schema/narrow_panels.h, which take the place of a product's b. */
typedef struct nnp_narrow_weights {
  nnp_packing format;
  const uint8_t* panels;
  /* Of Int16. Null stands for ones. */
  const float* row_scales;
} nnp_narrow_weights;

/* What schema/pairing.h describes. */
typedef struct nnp_pairing {
  nnp_pairing_parts parts;
  /* From the product's first column on. Each part's sums are `sums_stride` after the last's. */
  const float* sums;
  int64_t sums_stride;
  const float* scales;
  /* Null if all terms are. */
  const float* live;
  float weight_level;
} nnp_pairing;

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
  /* If not 0, there is one pointer for each row, and run r starts r * run_stride floats on. */
  int64_t run_stride;
  /* If not null, many runs start at this pointer, and hold zeros. A set may then leave them out,
   * and adds the other terms in another order. */
  const float* zeros;
  /* A hint: the rows of y and of the residual to prefetch lie this far beyond those in hand. */
  int64_t rows_ahead;
  /* Hints: what the next block reads, which is fetched at an even pace during this one. */
  nnp_upcoming next_a;
  nnp_upcoming next_residual;
  /* For a kernel of narrow weights: those, and as much scratch as it asks for. */
  const nnp_narrow_weights* narrow;
  float* scratch;
  /* For the paired kernel, which takes scratch too. */
  const nnp_pairing* pairing;
} nnp_product;

static inline const float* nnp_run_of(const nnp_product* product, int64_t row, int64_t run) {
  const int64_t pointer = product->run_stride != 0 ? row : run * product->rows + row;
  return product->a[pointer] + product->a_offset + run * product->run_stride;
}

/* For some terms of the sum. Later ones take what the earlier ones left in y as their residual. */
static inline nnp_epilogue nnp_epilogue_of_terms(const nnp_product* product, int64_t first,
                                                 int64_t count) {
  nnp_epilogue own = product->epilogue;
  if (first > 0) {
    own.bias = NULL; /* NOLINT(modernize-use-nullptr): this is C too */
    own.residual = own.y;
    own.residual_stride = own.y_stride;
  }
  if (first + count < product->runs * product->run_length) own.activation.function = NNP_Identity;
  return own;
}

/* Products of one shape, with no bias, and no residual but y. The a, b and y of each lie these
 * many floats after those of the one before. */
typedef struct nnp_product_series {
  int64_t count;
  int64_t a_step;
  int64_t b_step;
  int64_t y_step;
  /* A hint: evenly spaced pieces of memory to fetch meanwhile, each about as long as a panel. */
  const float* upcoming;
  int64_t upcoming_pieces;
  int64_t upcoming_stride;
} nnp_product_series;

enum {
  /* Every set's tiles fill a block whose rows are a multiple of this. */
  NNP_PRODUCT_ROW_MULTIPLE = 24,
  /* The most terms that are added in one pass over the panels. A longer sum takes several, so that
   * the part of a that is in use stays in L2. */
  NNP_PRODUCT_PASS_DEPTH = 768,
  /* No block has more. */
  NNP_PRODUCT_MOST_ROWS = 240,
  NNP_PRODUCT_THIN_COLUMNS = 4,
  NNP_PRODUCT_FEW_ROWS = 4
};

/* y = a b, on matrices as they lie. The rows of a and y are contiguous. Strides count elements, and
 * integers wrap. An element's bits do not depend on the rows or the columns beside it. */
typedef struct nnp_plain_product {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  const void* a;
  int64_t a_stride;
  const void* b;
  int64_t b_row_stride;
  int64_t b_column_stride;
  void* y;
  int64_t y_stride;
} nnp_plain_product;

typedef void (*nnp_plain_kernel)(const nnp_plain_product* product);

typedef struct nnp_product_kernels {
  /* The kernels for rows of floats, as in product_kernel.h. */
  const struct nnp_product_kernel* list;

  /* The plain one, for steps that pack or transform their operands themselves. */
  void (*multiply)(const nnp_product* product);

  /* The same for each of a series, with no more overhead than for one. */
  void (*multiply_series)(const nnp_product* first, const nnp_product_series* series);

  /* Puts a k x n matrix with any strides into panels: k * nnp_padded_columns(n) floats. */
  void (*pack)(const float* b, int64_t k, int64_t n, int64_t k_stride, int64_t n_stride,
               float* packed);

  /* Winograd's input transform. It gives every result, takes only y from the epilogue, and may
   * write on to the next multiple of 16 channels. */
  void (*input_transform)(const nnp_winograd_pass* pass);

  /* Winograd's output transform. It may read x on to the next multiple of 16 channels. */
  void (*output_transform)(const nnp_winograd_pass* pass);

  void (*filter_transform)(const nnp_filter_pass* pass);

  /* Null in a set whose arithmetic is too slow to gain by it. */
  void (*transform_and_multiply)(const nnp_fused_points* job);

  /* Writes `count` rows of the first panel, from row `first`, as 16 floats each. */
  void (*widen)(const nnp_narrow_weights* b, int64_t first, int64_t count, float* rows);

  /* The largest |x[i] * factors[i]|, or NaN if any is. Null factors stand for ones. */
  float (*magnitude)(const float* x, const float* factors, int64_t count);

  /* The floats in one of the set's vectors, for cost models. */
  int lanes;

  /* The kernel for such sizes and strides, or for parts of them with 16 columns or more. It may
   * give null, or be null. */
  nnp_plain_kernel (*find_plain)(const nnp_plain_product* product, nnp_element type);
} nnp_product_kernels;

#endif
