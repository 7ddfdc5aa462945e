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

/* exp(x) * 2^bits, for a result from 2^-126 to 2^129. At the lower end it is 0. */
static inline float nnp_scaled_exp(float x, int32_t bits) {
  /* x = n ln 2 + r, and exp x = 2^(n - 1) * 2 exp r. The addition rounds, and leaves the exponent
   * of that power in the low bits. */
  const uint32_t exponent = (nnp_bits_of(x * 1.44269504f + 12583038.0f) + (uint32_t)bits) & 255;
  const float n = (float)((int32_t)exponent - 126 - bits);
  const float r = x - n * 0.693145752f - n * 1.42860682e-6f;
  const float tail = 0.33333041f + r * (0.0833367798f + r * (0.0167374711f + r * 0.00276291196f));
  return nnp_from_bits(exponent << 23) * (2.0f + r * (2.0f + r * (0.999999868f + r * tail)));
}

/* What nnp_lifted_exp multiplies by, so that the least denormal becomes a normal number. */
enum { NNP_LIFT_BITS = 25, NNP_LIFT = 1 << NNP_LIFT_BITS };

/* exp(x) * NNP_LIFT, for x up to 0. It is normal or 0, and so never slow. */
static inline float nnp_lifted_exp(float x) {
  return nnp_scaled_exp(nnp_choose(x < -104.6f, -104.6f, x), NNP_LIFT_BITS);
}

static inline float nnp_exp(float x) {
  const int lifted = x < 0;
  return nnp_scaled_exp(nnp_limit(x, -104.6f, 89.0f), -lifted & NNP_LIFT_BITS) *
         nnp_choose(lifted, 1.0f / (float)NNP_LIFT, 1.0f);
}

/* 1 / (1 + exp(-x)) would overflow before the result reaches 0. */
static inline float nnp_sigmoid(float x) {
  const float lift = (float)NNP_LIFT;
  const float power = nnp_lifted_exp(-fabsf(x));
  return nnp_choose(x < 0, power, lift) / (lift + power);
}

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
