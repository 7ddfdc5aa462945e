/* Resampling, and the passes of a fast Fourier transform. */
#ifndef NNPLAY_KERNELS_SIGNAL_H
#define NNPLAY_KERNELS_SIGNAL_H

#include <stdint.h>

/* Output pixel p, channel c is y[p * y_stride + c]. Its term t is
 *   weights[t * weight_stride[0] + p * weight_stride[1]] *
 *       x[p * x_stride + (index - first) * x_index_stride + c]
 * with `index` found in `indices` as the weight is in `weights`. There is at least one tap. A
 * weight of zero makes a term of zero, even of an infinity or NaN. */
typedef struct nnp_blend {
  const float* x;
  float* y;
  const int32_t* indices;
  const float* weights;
  int64_t pixels;
  int64_t channels;
  int64_t taps;
  int64_t x_stride;
  int64_t x_index_stride;
  int64_t y_stride;
  int64_t index_stride[2];
  int64_t weight_stride[2];
  /* The valid indices: `count` of them, from `first`. */
  int64_t first;
  int64_t count;
} nnp_blend;

/* One pass of Stockham's transform, which needs no reordering. With n = done * radix * groups, and
 * for p < groups, k < radix and i < run:
 *   y[(p * radix + k) * run + i] = the sum over j < radix of
 *       x[(j * groups + p) * run + i] * roots[k * done * (j * groups + p) mod n]
 * `done` is the product of the earlier passes' radices, and `run` is `done` times the number of
 * signals that are interleaved. */
typedef struct nnp_fft_pass {
  int64_t radix;
  int64_t groups;
  int64_t done;
  int64_t run;
  /* In x and y, how far an imaginary part lies after its real one. In `roots` it comes next. */
  int64_t imaginary;
} nnp_fft_pass;

/* The radix of the next pass, when `rest` is left of the length. Odd factors go first. Then a real
 * signal's middle bin meets no root but 1 and -1, and is real. */
static inline int64_t nnp_next_radix(int64_t rest) {
  int64_t odd = rest;
  while (odd % 2 == 0) odd /= 2;
  for (int64_t factor = 3; factor * factor <= odd; factor += 2) {
    if (odd % factor == 0) return factor;
  }
  return odd > 1 ? odd : rest < 4 ? rest : 4;
}

/* A result's bits do not depend on how pixels or signals are shared among calls. */
typedef struct nnp_signal_kernels {
  /* The sum of the terms, or the largest (NaN if any is). Returns 0 at an index that is not valid,
   * without following it, and otherwise 1. */
  int (*blend)(const nnp_blend* run, int maximum);
  /* The same sum for a single pixel, which may be a whole row, with `x` in place of the run's. */
  int (*blend_bytes)(const nnp_blend* run, const uint8_t* x);
  /* `roots` holds the n powers of exp(-2 pi i / n), or of its conjugate. */
  void (*fft_pass)(const nnp_fft_pass* pass, const float* roots, const float* x, float* y);
} nnp_signal_kernels;

#ifdef __cplusplus
extern "C" {
#endif

/* Double precision is rare, so all sets share this. */
void nnp_fft_pass_f64(const nnp_fft_pass* pass, const double* roots, const double* x, double* y);

#ifdef __cplusplus
}
#endif

#endif
