/* Products and convolutions of bytes, and the way between bytes, their sums and floats.
 *
 * Every set gives the same bits for every input. So sums are exact (wrapping in 32 bits), and no
 * multiplication is fused with an addition. Only a fused activation may differ, as it does in
 * product.h. Scales are finite, unless a kernel says otherwise. */
#ifndef NNPLAY_KERNELS_INTEGER_H
#define NNPLAY_KERNELS_INTEGER_H

#include <stdint.h>

#include "kernels/epilogue.h"
#include "schema/integer_panels.h"

#ifdef __cplusplus
extern "C" {
#endif

/* As the schema's QuantParams. */
typedef struct nnp_quant_params {
  float scale;
  int32_t zero;
} nnp_quant_params;

/* What becomes of a sum s, while it is in a register. Without `scales`, y is the int32
 * s + offset. With them it is the byte
 *   clamp(round((s + offset) * scale + what the residual stands for) + zero, low, high).
 * `offsets` and `scales` have a value for each of nnp_padded_columns(columns). */
typedef struct nnp_integer_epilogue {
  /* May be null. */
  const int32_t* offsets;
  const float* scales;
  /* Null, or shaped like y. It may be the very memory of y. */
  const uint8_t* residual;
  int64_t residual_stride;
  /* 255 times its scale is finite. */
  nnp_quant_params residual_params;
  /* All three are from 0 to 255, and low <= high. */
  int32_t zero;
  int32_t low;
  int32_t high;
  void* y;
  /* In elements. */
  int64_t y_stride;
} nnp_integer_epilogue;

/* y = epilogue((a - a_zero) b) for one block of rows. The rows of a are found as in nnp_product. */
typedef struct nnp_integer_product {
  int64_t rows;
  int64_t columns;
  int64_t runs;
  /* A multiple of NNP_TERM_MULTIPLE. */
  int64_t run_length;
  /* Run r of row i starts at a[r * rows + i] + a_offset. */
  const uint8_t* const* a;
  int64_t a_offset;
  int32_t a_zero;
  /* (runs * run_length) x columns, in the panels of schema/integer_panels.h. */
  const int8_t* b;
  nnp_headroom headroom;
  /* Of b, padded as the epilogue's scales are. */
  const int32_t* column_sums;
  nnp_integer_epilogue epilogue;
  /* Null, or for each panel the headroom of each 8 of its rows, which may be more than all have. */
  const uint8_t* headrooms;
} nnp_integer_product;

/* As nnp_depthwise, summing (x - x_zero) * weight. No weight is beyond -255 and 255. */
typedef struct nnp_integer_depthwise {
  int64_t rows;
  int64_t pixels;
  int64_t channels;
  const uint8_t* const* lines;
  int64_t window_lines;
  int64_t x_width;
  int64_t x_stride;
  int32_t x_zero;
  int64_t first;
  int64_t taps;
  int64_t stride;
  int64_t dilation;
  const int16_t* weights;
  nnp_integer_epilogue epilogue;
  int64_t residual_row_stride;
  int64_t y_row_stride;
} nnp_integer_depthwise;

/* The size of a block of rows, and how far apart they are in the source and in the result. */
typedef struct nnp_rows {
  int64_t rows;
  int64_t columns;
  int64_t x_stride;
  int64_t y_stride;
} nnp_rows;

/* y = epilogue((sum - row_term * column_term) * scale * row_scale), for the layers that
 * nnp_integer_epilogue cannot finish. */
typedef struct nnp_scaled_sums {
  int64_t rows;
  int64_t columns;
  /* Each row may be read on to nnp_padded_columns(columns), as may what is given per column. */
  const int32_t* sums;
  int64_t sums_stride;
  /* Both null, or neither. */
  const int32_t* row_terms;
  const int32_t* column_terms;
  const float* scales;
  /* These may be NaN. */
  const float* row_scales;
  nnp_epilogue epilogue;
} nnp_scaled_sums;

/* Contiguous bytes: two terms and their sum. 512 times each scale is finite. */
typedef struct nnp_byte_sum {
  const uint8_t* terms[2];
  nnp_quant_params term_params[2];
  uint8_t* y;
  nnp_quant_params y_params;
} nnp_byte_sum;

typedef struct nnp_integer_kernels {
  /* The product kernels for rows of bytes. */
  const struct nnp_product_kernel* list;
  void (*convolve_depthwise)(const nnp_integer_depthwise* depthwise);

  /* The sum of each row's bytes, as they are. Of `product`, only what describes a is read. */
  void (*sum_rows)(const nnp_integer_product* product, int32_t* sums);
  void (*scale_sums)(const nnp_scaled_sums* job);

  void (*quantize)(const nnp_rows* block, nnp_quant_params params, const float* x, uint8_t* y);
  void (*dequantize)(const nnp_rows* block, nnp_quant_params params, const uint8_t* x, float* y);
  /* Quantises each row under the parameters that the schema's IntegerLayer defines for it. The
   * bytes of a row that is not finite, and its zero, are all 0. */
  void (*quantize_rows)(const nnp_rows* block, const float* x, uint8_t* y, float* scales,
                        int32_t* zeros);
  /* Gives the bytes that `dequantize`, an addition and `quantize` would. y may be a term. */
  void (*add)(const nnp_byte_sum* sum, int64_t count);
} nnp_integer_kernels;

extern const nnp_integer_kernels nnp_portable_integer;

#ifdef __cplusplus
}
#endif

#endif
