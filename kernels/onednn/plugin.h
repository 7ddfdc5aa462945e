/* The table through which the player uses oneDNN.
 *
 * The plug-in sees small, dense problems, and computes each on the calling thread. Cutting a layer
 * into such pieces, and sharing them among threads, is the player's work. */
#ifndef NNPLAY_KERNELS_ONEDNN_PLUGIN_H
#define NNPLAY_KERNELS_ONEDNN_PLUGIN_H

#include <stdint.h>

#include "kernels/function.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Changes with anything in this file. A player uses no table of another version. */
enum { NNP_ONEDNN_VERSION = 1 };

typedef enum nnp_onednn_kind {
  NNP_ONEDNN_CONV,
  /* A pointwise convolution whose rows are the pixels along w. */
  NNP_ONEDNN_PRODUCT,
  /* The same, by a plain matrix that each run brings. */
  NNP_ONEDNN_PLAIN_PRODUCT,
  NNP_ONEDNN_MAX_POOL,
  /* These divide by the taps that fall on x, and by all the taps. */
  NNP_ONEDNN_AVERAGE_POOL,
  NNP_ONEDNN_PADDED_AVERAGE_POOL
} nnp_onednn_kind;

/* Output o, tap t reads input o * stride + t * dilation - before. Neither padding is negative. */
typedef struct nnp_onednn_axis {
  int64_t x_extent;
  int64_t y_extent;
  int64_t before;
  int64_t after;
  int64_t taps;
  int64_t stride;
  int64_t dilation;
} nnp_onednn_axis;

/* y = activation(x * weights + bias + y), on dense float images [n, d, h, w, channels].
 *
 * A *plain* matrix of weights is dense, with a column for each channel of y, and a row for each tap
 * and each channel of one group of x, in the order (d, h, w, channel). */
typedef struct nnp_onednn_problem {
  nnp_onednn_kind kind;
  /* For n, which has no window, and d, h and w. */
  nnp_onednn_axis axes[4];
  int64_t x_channels;
  int64_t y_channels;
  int64_t groups;
  int32_t has_bias;
  int32_t adds_to_y;
  /* NNP_Identity, or one that the plug-in `fuses`. */
  nnp_activation activation;
} nnp_onednn_problem;

typedef struct nnp_onednn_primitive nnp_onednn_primitive;
typedef struct nnp_onednn_weights nnp_onednn_weights;

typedef struct nnp_onednn_operands {
  const float* x;
  const nnp_onednn_weights* weights;
  /* Instead of `weights`, for a plain product. */
  const float* plain_weights;
  const float* bias;
  float* y;
  /* Aligned to 64 bytes. */
  void* scratch;
} nnp_onednn_operands;

typedef struct nnp_onednn {
  uint32_t version;
  int (*fuses)(const nnp_activation* activation);

  /* Null if oneDNN declines the problem, or has only its reference code for it. */
  nnp_onednn_primitive* (*create)(const nnp_onednn_problem* problem);
  void (*free_primitive)(nnp_onednn_primitive* primitive);
  /* oneDNN's name for the code that it chose. */
  const char* (*name)(const nnp_onednn_primitive* primitive);
  int64_t (*scratch_bytes)(const nnp_onednn_primitive* primitive);
  /* The size of what `reorder` makes. */
  int64_t (*weights_bytes)(const nnp_onednn_primitive* primitive);

  /* A plain matrix in the layout that the primitive reads, or null on failure. It outlives the
   * primitive, and serves any other that it `suits`. */
  nnp_onednn_weights* (*reorder)(const nnp_onednn_primitive* primitive, const float* plain);
  void (*free_weights)(nnp_onednn_weights* weights);
  int (*suits)(const nnp_onednn_weights* weights, const nnp_onednn_primitive* primitive);

  /* 0 on failure. Several threads may run one primitive at once, each with its own scratch. */
  int (*run)(const nnp_onednn_primitive* primitive, const nnp_onednn_operands* operands);
} nnp_onednn;

#ifdef __cplusplus
}
#endif

#endif
