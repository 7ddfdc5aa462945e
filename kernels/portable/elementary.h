/* Elementary functions with no branch and no call, so that compilers vectorise the loops that use
 * them. The approximations are those of simd/elementary.h, and keep a NaN. */
#ifndef NNPLAY_KERNELS_PORTABLE_ELEMENTARY_H
#define NNPLAY_KERNELS_PORTABLE_ELEMENTARY_H

#include "kernels/portable/conversions.h"

static inline float nnp_limit(float x, float low, float high) {
  const float raised = nnp_choose(x < low, low, x);
  return nnp_choose(raised > high, high, raised);
}

/* To the nearest integer, with ties to even. From 2^23 on, every float is one. */
static inline float nnp_rint(float x) {
  const float size = fabsf(x);
  const float rounded = nnp_from_bits(nnp_bits_of(size + 8388608.0f)) - 8388608.0f;
  return copysignf(nnp_choose(size < 8388608.0f, rounded, size), x);
}

/* As nnp_to_i32. */
static inline int32_t nnp_float_to_i32(float x) {
  const float bounded = nnp_limit(nnp_choose(x == x, x, 0), -2147483648.0f, 2147483520.0f);
  return (int32_t)bounded + (x >= 2147483648.0f ? 127 : 0);
}

/* The byte of zero `zero` that is nearest to `steps`, as a float. NaN counts as 0. */
static inline float nnp_nearest_byte(float steps, float zero) {
  return nnp_limit(nnp_rint(nnp_choose(steps == steps, steps, 0)) + zero, 0, 255);
}

/* Gives 0 below -87, where the result is about to become denormal. */
static inline float nnp_exp(float x) {
  /* x = n ln 2 + r, and exp x = 2^(n - 1) * 2 exp r. The addition rounds, and leaves the exponent
   * of that power in the low bits. */
  const float bounded = nnp_limit(x, -87.3f, 89.0f);
  const uint32_t exponent = nnp_bits_of(bounded * 1.44269504f + 12583038.0f) & 255;
  const float n = (float)((int32_t)exponent - 126);
  const float r = bounded - n * 0.693145752f - n * 1.42860682e-6f;
  const float tail = 0.33333041f + r * (0.0833367798f + r * (0.0167374711f + r * 0.00276291196f));
  return nnp_from_bits(exponent << 23) * (2.0f + r * (2.0f + r * (0.999999868f + r * tail)));
}

static inline float nnp_sigmoid(float x) { return 1.0f / (1.0f + nnp_exp(-x)); }

static inline float nnp_tanh(float x) {
  const float bounded = nnp_limit(x, -11.0f, 11.0f);
  const float s = bounded * bounded;
  const float p = 0.133797199f + s * (3.49403688e-3f + s * (2.05835173e-5f + s * 1.33191176e-8f));
  const float q = 0.467130352f + s * (0.0258710822f + s * (3.28309654e-4f + s * 7.76203903e-7f));
  return nnp_limit(bounded * (1.0f + s * p) / (1.0f + s * q), -1.0f, 1.0f);
}

static inline float nnp_erf(float x) {
  const float bounded = nnp_limit(x, -4.5f, 4.5f);
  const float s = bounded * bounded;
  const float p = 0.0527902384f + s * (3.77959363e-3f + s * (2.84808294e-4f + s * 2.04197424e-6f));
  const float q = 0.114257371f + s * (0.0149974063f + s * (1.165209e-3f + s * 3.80040945e-5f));
  const float above = bounded * (1.12837915f + s * (0.190783461f + s * p));
  return nnp_limit(above / (1.0f + s * (0.50241016f + s * q)), -1.0f, 1.0f);
}

#endif
