/* The integer kernels in plain C. */
#include "kernels/integer.h"

#include <math.h>

#include "kernels/parts.h"
#include "kernels/portable/epilogue.h"
#include "kernels/portable/integer_epilogue.h"
#include "kernels/portable/product/integer_tile.h"
#include "kernels/product_kernel.h"

static void nnp_multiply_integers(const nnp_integer_product* product) {
  const int64_t length = product->run_length;
  for (int64_t column = 0; column < product->columns; column += NNP_PANEL_WIDTH) {
    const int8_t* panel = product->b + column * product->runs * length;
    const int width = (int)nnp_panel_width(product->columns, column);
    const int count = nnp_at_most(product->columns - column, width);
    uint32_t starts[NNP_PANEL_WIDTH] = {0};
    for (int j = 0; j < width; ++j) {
      starts[j] = (uint32_t)(128 - product->a_zero) * (uint32_t)product->column_sums[column + j];
    }
    for (int64_t row = 0; row < product->rows; row += NNP_TILE_ROWS) {
      const int rows = nnp_at_most(product->rows - row, NNP_TILE_ROWS);
      uint32_t sums[NNP_TILE_SIZE];
      for (int i = 0; i < NNP_TILE_SIZE; i += NNP_PANEL_WIDTH)
        memcpy(sums + i, starts, sizeof starts);
      for (int64_t run = 0; run < product->runs; ++run) {
        const uint8_t* a[NNP_TILE_ROWS] = {0};
        for (int i = 0; i < rows; ++i)
          a[i] = product->a[run * product->rows + row + i] + product->a_offset;
        nnp_subtract_bytes(a, rows, (ptrdiff_t)length, panel + run * length * width, width, sums);
      }
      for (ptrdiff_t i = 0; i < rows; ++i) {
        nnp_finish_integer_sums(&product->epilogue, row + i, column, sums + i * NNP_PANEL_WIDTH,
                                count);
      }
    }
  }
}

/* The factors are 16 bits wide, which vectors multiply fastest. */
static inline void nnp_add_byte_tap(const uint8_t* NNP_UNALIASED x, int32_t zero,
                                    const int16_t* NNP_UNALIASED weights, int64_t count,
                                    uint32_t* NNP_UNALIASED sums) {
  for (int64_t j = 0; j < count; ++j) sums[j] += (uint32_t)((int16_t)(x[j] - zero) * weights[j]);
}

/* Computes the channels of one panel for one pixel. */
static void nnp_convolve_integer_panel(const nnp_integer_depthwise* job,
                                       const uint8_t* const* lines,
                                       const nnp_integer_epilogue* epilogue, int64_t pixel,
                                       int64_t channel) {
  const int16_t* panel = job->weights + channel * job->window_lines * job->taps;
  const int64_t width = nnp_panel_width(job->channels, channel);
  const int64_t count = job->channels - channel < width ? job->channels - channel : width;
  uint32_t sums[NNP_PANEL_WIDTH] = {0};
  for (int64_t line = 0; line < job->window_lines; ++line) {
    if (!lines[line]) continue;
    for (int64_t tap = 0; tap < job->taps; ++tap) {
      const int64_t at = job->first + pixel * job->stride + tap * job->dilation;
      if (at < 0 || at >= job->x_width) continue;
      const uint8_t* x = lines[line] + at * job->x_stride + channel;
      const int16_t* weights = panel + (line * job->taps + tap) * width;
      if (count == NNP_PANEL_WIDTH) {
        nnp_add_byte_tap(x, job->x_zero, weights, NNP_PANEL_WIDTH, sums);
      } else {
        nnp_add_byte_tap(x, job->x_zero, weights, count, sums);
      }
    }
  }
  nnp_finish_integer_sums(epilogue, pixel, channel, sums, count);
}

static void nnp_convolve_integer_depthwise(const nnp_integer_depthwise* job) {
  const int64_t y_size = job->epilogue.scales ? 1 : (int64_t)sizeof(int32_t);
  for (int64_t row = 0; row < job->rows; ++row) {
    nnp_integer_epilogue epilogue = job->epilogue;
    epilogue.y = (uint8_t*)epilogue.y + row * job->y_row_stride * y_size;
    if (epilogue.residual) epilogue.residual += row * job->residual_row_stride;
    for (int64_t pixel = 0; pixel < job->pixels; ++pixel) {
      for (int64_t channel = 0; channel < job->channels; channel += NNP_PANEL_WIDTH) {
        nnp_convolve_integer_panel(job, job->lines + row * job->window_lines, &epilogue, pixel,
                                   channel);
      }
    }
  }
}

static void nnp_sum_rows(const nnp_integer_product* product, int32_t* sums) {
  for (int64_t row = 0; row < product->rows; ++row) {
    uint32_t sum = 0;
    for (int64_t run = 0; run < product->runs; ++run) {
      const uint8_t* a = product->a[run * product->rows + row] + product->a_offset;
      for (int64_t k = 0; k < product->run_length; ++k) sum += a[k];
    }
    sums[row] = (int32_t)sum;
  }
}

static void nnp_scale_sums(const nnp_scaled_sums* job) {
  for (int64_t row = 0; row < job->rows; ++row) {
    for (int64_t column = 0; column < job->columns; column += NNP_PANEL_WIDTH) {
      const int64_t left = job->columns - column;
      const int64_t count = left < NNP_PANEL_WIDTH ? left : NNP_PANEL_WIDTH;
      float values[NNP_PANEL_WIDTH];
      for (int64_t j = 0; j < count; ++j) {
        uint32_t sum = (uint32_t)job->sums[row * job->sums_stride + column + j];
        if (job->row_terms) {
          sum -= (uint32_t)job->row_terms[row] * (uint32_t)job->column_terms[column + j];
        }
        values[j] = (float)(int32_t)sum * job->scales[column + j] * job->row_scales[row];
      }
      nnp_finish_sums(&job->epilogue, row, column, values, count);
    }
  }
}

static void nnp_quantize(const nnp_rows* block, nnp_quant_params params, const float* x,
                         uint8_t* y) {
  for (int64_t row = 0; row < block->rows; ++row) {
    for (int64_t j = 0; j < block->columns; ++j) {
      y[row * block->y_stride + j] =
          nnp_to_byte(x[row * block->x_stride + j] / params.scale, params.zero, 0, UINT8_MAX);
    }
  }
}

static void nnp_dequantize(const nnp_rows* block, nnp_quant_params params, const uint8_t* x,
                           float* y) {
  for (int64_t row = 0; row < block->rows; ++row) {
    for (int64_t j = 0; j < block->columns; ++j) {
      y[row * block->y_stride + j] =
          (float)(x[row * block->x_stride + j] - params.zero) * params.scale;
    }
  }
}

static void nnp_add_bytes(const nnp_byte_sum* sum, int64_t count) {
  const nnp_quant_params* terms = sum->term_params;
  for (int64_t i = 0; i < count; ++i) {
    const float y = (float)(sum->terms[0][i] - terms[0].zero) * terms[0].scale +
                    (float)(sum->terms[1][i] - terms[1].zero) * terms[1].scale;
    sum->y[i] = nnp_to_byte(y / sum->y_params.scale, sum->y_params.zero, 0, UINT8_MAX);
  }
}

static void nnp_quantize_rows(const nnp_rows* block, const float* x, uint8_t* y, float* scales,
                              int32_t* zeros) {
  const nnp_rows one = {1, block->columns, 0, 0};
  for (int64_t row = 0; row < block->rows; ++row) {
    const float* numbers = x + row * block->x_stride;
    float lowest = 0;
    float highest = 0;
    int finite = 1;
    for (int64_t j = 0; j < block->columns; ++j) {
      lowest = numbers[j] < lowest ? numbers[j] : lowest;
      highest = numbers[j] > highest ? numbers[j] : highest;
      finite &= isfinite(numbers[j]) != 0;
    }
    const nnp_quant_params params = nnp_quant_params_for(lowest, highest, finite);
    nnp_quantize(&one, params, numbers, y + row * block->y_stride);
    scales[row] = params.scale;
    zeros[row] = params.zero;
  }
}

static const nnp_product_tiling nnp_integer_tiling = NNP_INTEGER_TILING;
static const nnp_product_kernel nnp_integer_list[] = {
    NNP_INTEGER_KERNEL(&nnp_integer_tiling, nnp_multiply_integers), {0}};

const nnp_integer_kernels nnp_portable_integer = {
    NNP_IF_PORTABLE(INTEGER, nnp_integer_list),
    NNP_IF_BUILT(INTEGER, nnp_convolve_integer_depthwise),
    nnp_sum_rows,
    nnp_scale_sums,
    nnp_quantize,
    nnp_dequantize,
    nnp_quantize_rows,
    nnp_add_bytes};
