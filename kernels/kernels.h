/* The kernels: arithmetic on pointers and sizes, with no allocation, threads or file format.
 *
 * Each instruction set has one table, with a sub-table for each family of kernels. A family's
 * header states the contracts, which hold for every set. No kernel reads or writes outside the
 * elements that it is given, or needs more than their natural alignment. */
#ifndef NNPLAY_KERNELS_KERNELS_H
#define NNPLAY_KERNELS_KERNELS_H

#ifdef __cplusplus
extern "C" {
#endif

typedef struct nnp_kernels {
  const char* name;
  const struct nnp_product_kernels* product;     /* product.h: matrix product and convolution */
  const struct nnp_depthwise_kernels* depthwise; /* depthwise.h */
  const struct nnp_integer_kernels* integer;     /* integer.h: layers on bytes */
  const struct nnp_map_kernels* map;             /* map.h: element-wise functions */
  const struct nnp_copy_kernels* copy;           /* copy.h: transposes and strided copies */
  const struct nnp_reduce_kernels* reduce;       /* reduce.h: reductions, softmax and norm */
  const struct nnp_pool_kernels* pool;           /* pool.h */
  const struct nnp_sequence_kernels* sequence;   /* sequence.h: recurrent cells and attention */
  const struct nnp_signal_kernels* signal;       /* signal.h: resampling and Fourier transforms */
} nnp_kernels;

extern const nnp_kernels nnp_kernels_portable;
/* A `_dot` table is the same set by name and results, whose integer product needs an instruction
 * for dot products: VNNI's, or sdot. sets.h says which tables a CPU runs. */
#if defined(__x86_64__)
extern const nnp_kernels nnp_kernels_avx2, nnp_kernels_avx2_dot;
extern const nnp_kernels nnp_kernels_avx512, nnp_kernels_avx512_dot;
#elif defined(__aarch64__)
extern const nnp_kernels nnp_kernels_neon, nnp_kernels_neon_dot;
#elif defined(__wasm_simd128__)
extern const nnp_kernels nnp_kernels_simd128;
#endif

#ifdef __cplusplus
}
#endif

#endif
