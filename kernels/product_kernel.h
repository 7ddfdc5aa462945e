/* A product kernel's description. Each set lists its kernels, the most special first, and the
 * player drives the first that takes a layer's weights and suits its shape. */
#ifndef NNPLAY_KERNELS_PRODUCT_KERNEL_H
#define NNPLAY_KERNELS_PRODUCT_KERNEL_H

#include <stdint.h>

#include "kernels/integer.h"
#include "kernels/product.h"

/* Of the whole product, lest the way that threads share it change the kernel, and so a bit. */
typedef struct nnp_product_shape {
  int64_t rows;
  int64_t columns;
  int64_t runs;
  int64_t run_length;
  /* Whether the products will have a `pairing`. */
  int may_pair;
} nnp_product_shape;

/* How a kernel likes its work cut, and what that work costs. */
typedef struct nnp_product_tiling {
  /* Its tiles fill a block whose rows are a multiple of this. */
  int64_t row_multiple;
  /* The bytes of a that a block should have, to stay in L2 while the weights stream past. */
  int64_t block_bytes;
  /* If not 0: the bytes of a and y, to stay in L1, where the weights are few enough to stay in L2.
   */
  int64_t small_block_bytes;
  /* The most terms of a row that it has in use at once. */
  int64_t pass_depth;
  /* One core's time for a multiply-add, and for bringing in a weight. */
  double multiply_ns;
  double weight_ns;
  /* Whether it copies the rows that it is given, as each task that shares them would again. */
  int copies_rows;
} nnp_product_tiling;

typedef struct nnp_product_kernel {
  /* Null ends a list. */
  const char* name;
  /* Bit f is set if it reads weights of nnp_weight_format f. */
  uint32_t formats;
  /* Null if it suits every shape. */
  int (*suits)(const nnp_product_shape* shape);
  const nnp_product_tiling* tiling;
  /* With fewer rows in a block, what it does to the weights would show. */
  int64_t least_block_rows;
  /* Whether it takes the weights one column after another, and not in panels. */
  int transposes_weights;
  int64_t scratch_bytes;
  /* It has one of these: for rows of floats, or for rows of bytes. */
  void (*multiply)(const nnp_product* product);
  void (*multiply_bytes)(const nnp_integer_product* product);
  /* Null unless it needs a `pairing`. For whole panels of up to NNP_MOST_MEASURED_TERMS rows, this
   * writes the pair sums and returns the weight level, or 0 if they must not be paired. */
  float (*measure_for_pairing)(const float* panels, int64_t k, int64_t n, float* pair_sums);
  /* Null unless it multiplies 16-bit integers. Makes a panel of its weights from k rows of 16
   * floats, after which there must be one of zeros. */
  void (*code_panel)(const float* rows, int64_t k, const nnp_packing* format, uint8_t* panel);
} nnp_product_kernel;

enum { NNP_MOST_MEASURED_TERMS = 256 };

static inline int nnp_pairs(const nnp_product_kernel* kernel) {
  return kernel->measure_for_pairing ? 1 : 0;
}

/* The first kernel of the list for such weights and such a shape, or the list's end. */
static inline const nnp_product_kernel* nnp_choose_kernel(const nnp_product_kernel* kernel,
                                                          nnp_weight_format format,
                                                          const nnp_product_shape* shape) {
  while (kernel->name &&
         !((kernel->formats >> format & 1) && (!kernel->suits || kernel->suits(shape)))) {
    ++kernel;
  }
  return kernel;
}

enum {
  NNP_NARROW_FORMATS = 1 << NNP_WEIGHTS_FLOAT16 | 1 << NNP_WEIGHTS_BFLOAT16 |
                       1 << NNP_WEIGHTS_INT8 | 1 << NNP_WEIGHTS_INT4 | 1 << NNP_WEIGHTS_INT16,
  NNP_Q_FORMATS = 1 << NNP_WEIGHTS_Q4 | 1 << NNP_WEIGHTS_Q8
};

/* Whether a panel would be mostly padding, and the sums are long enough to pay for adding up lanes.
 */
static inline int nnp_is_thin(const nnp_product_shape* shape) {
  return shape->columns <= NNP_PRODUCT_THIN_COLUMNS && shape->run_length >= 16 &&
         shape->runs * shape->run_length >= 32 * shape->columns;
}

/* Whether the product waits for its weights alone. */
static inline int nnp_has_few_rows(const nnp_product_shape* shape) {
  return shape->rows <= NNP_PRODUCT_FEW_ROWS;
}

/* The rows that every set's list has, from its functions. Each adds the terms in an order of its
 * own, but for `widening`, which gives the bits that `plain` gives on the widened weights.
 *
 *   thin      vectors run along the sum
 *   few       widens each weight in a register
 *   widening  widens one pass of two panels into scratch, which costs about three rows */
/* clang-format off */
#define NNP_FLOAT_KERNELS(tiling, thin, plain, narrow_formats, few, widening) \
  {"thin", 1 << NNP_WEIGHTS_FLOAT32, nnp_is_thin, tiling, 0, 1, 0, thin, 0, 0, 0}, \
  {"plain", 1 << NNP_WEIGHTS_FLOAT32, 0, tiling, 0, 0, 0, plain, 0, 0, 0}, \
  {"few", narrow_formats, nnp_has_few_rows, tiling, 0, 0, 0, few, 0, 0, 0}, \
  {"widening", narrow_formats, 0, tiling, (int64_t)4 * NNP_PRODUCT_ROW_MULTIPLE, 0, \
   sizeof(float) * NNP_PRODUCT_PASS_DEPTH * 2 * NNP_PANEL_WIDTH, widening, 0, 0, 0}
#define NNP_FLOAT_TILING {NNP_PRODUCT_ROW_MULTIPLE, 256 << 10, 48 << 10, NNP_PRODUCT_PASS_DEPTH, 0.02, 0.1, 0}
/* clang-format on */

/* The same for rows of bytes. Its tiles have 4 or 6 rows, and it takes a sum in one pass. */
/* clang-format off */
#define NNP_INTEGER_KERNEL(tiling, multiply) \
  {"integer", 1 << NNP_WEIGHTS_INTEGER8, 0, tiling, 0, 0, 0, 0, multiply, 0, 0}
#define NNP_INTEGER_TILING {12, 200 << 10, 0, INT64_MAX, 0.01, 0.03, 0}
/* clang-format on */

#endif
