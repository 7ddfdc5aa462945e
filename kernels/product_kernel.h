/* A product kernel's description. Each set lists its kernels, the most special first, and the
 * player drives the first that takes a layer's weights and suits its shape. */
#ifndef NNPLAY_KERNELS_PRODUCT_KERNEL_H
#define NNPLAY_KERNELS_PRODUCT_KERNEL_H

#include <stdint.h>

#include "schema/narrow_panels.h"

struct nnp_product;
struct nnp_integer_product;

/* Of the whole product, lest the way that threads share it change the kernel, and so a bit. */
typedef struct nnp_product_shape {
  int64_t rows;
  int64_t columns;
  int64_t runs;
  int64_t run_length;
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
  void (*multiply)(const struct nnp_product* product);
  void (*multiply_bytes)(const struct nnp_integer_product* product);
} nnp_product_kernel;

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

#endif
