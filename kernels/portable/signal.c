/* Resampling and Fourier passes in plain C. */
#include "kernels/signal.h"

#include <math.h>

#include "kernels/portable/conversions.h"

static int nnp_blend_pixels(const nnp_blend* run, int maximum) {
  const int64_t channels = run->channels;
  for (int64_t p = 0; p < run->pixels; ++p) {
    float* y = run->y + p * run->y_stride;
    for (int64_t t = 0; t < run->taps; ++t) {
      const int64_t index =
          run->indices[t * run->index_stride[0] + p * run->index_stride[1]] - run->first;
      if (index < 0 || index >= run->count) return 0;
      const float weight = run->weights[t * run->weight_stride[0] + p * run->weight_stride[1]];
      const float* x = run->x + p * run->x_stride + index * run->x_index_stride;
      for (int64_t c = 0; c < channels; ++c) {
        const float term = weight * nnp_choose(weight != 0, x[c], 0);
        if (t > 0 && !maximum) {
          y[c] += term;
        } else if (t == 0 || term > y[c] || isnan(term)) {
          y[c] = term;
        }
      }
    }
  }
  return 1;
}

static int nnp_blend_bytes(const nnp_blend* run, const uint8_t* x) {
  const int64_t channels = run->channels;
  float* y = run->y;
  for (int64_t c = 0; c < channels; ++c) y[c] = 0;
  for (int64_t t = 0; t < run->taps; ++t) {
    const int64_t index = run->indices[t * run->index_stride[0]] - run->first;
    if (index < 0 || index >= run->count) return 0;
    const float weight = run->weights[t * run->weight_stride[0]];
    const uint8_t* bytes = x + index * run->x_index_stride;
    for (int64_t c = 0; c < channels; ++c) y[c] += weight * (float)bytes[c];
  }
  return 1;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): `Real` is a type. */
#define NNP_FFT_PASS(Real)                                                            \
  const int64_t run = pass->run;                                                      \
  const int64_t imaginary = pass->imaginary;                                          \
  const int64_t span = pass->radix * pass->groups;                                    \
  for (int64_t output = 0; output < span; ++output) {                                 \
    const int64_t k = output % pass->radix;                                           \
    Real* sum = y + output * run;                                                     \
    for (int64_t i = 0; i < run; ++i) sum[i] = sum[imaginary + i] = 0;                \
    for (int64_t input = output / pass->radix; input < span; input += pass->groups) { \
      const Real* root = roots + 2 * pass->done * (k * input % span);                 \
      const Real* term = x + input * run;                                             \
      for (int64_t i = 0; i < run; ++i) {                                             \
        sum[i] += term[i] * root[0] - term[imaginary + i] * root[1];                  \
        sum[imaginary + i] += term[i] * root[1] + term[imaginary + i] * root[0];      \
      }                                                                               \
    }                                                                                 \
  }
/* NOLINTEND(bugprone-macro-parentheses) */

static void nnp_fft_pass_f32(const nnp_fft_pass* pass, const float* roots, const float* x,
                             float* y) {
  NNP_FFT_PASS(float)
}

void nnp_fft_pass_f64(const nnp_fft_pass* pass, const double* roots, const double* x, double* y) {
  NNP_FFT_PASS(double)
}

extern const nnp_signal_kernels nnp_portable_signal;
const nnp_signal_kernels nnp_portable_signal = {nnp_blend_pixels, nnp_blend_bytes,
                                                nnp_fft_pass_f32};
