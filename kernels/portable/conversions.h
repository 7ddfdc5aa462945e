/* Conversions of one number that C lacks or leaves undefined. */
#ifndef NNPLAY_KERNELS_PORTABLE_CONVERSIONS_H
#define NNPLAY_KERNELS_PORTABLE_CONVERSIONS_H

#include <math.h>
#include <stdint.h>
#include <string.h>

static inline uint32_t nnp_bits_of(float x) {
  uint32_t bits;
  memcpy(&bits, &x, sizeof bits);
  return bits;
}

static inline float nnp_from_bits(uint32_t bits) {
  float x;
  memcpy(&x, &bits, sizeof x);
  return x;
}

/* `condition ? x : y`, in a form that compilers do not turn into a branch, which would keep them
 * from vectorising the arithmetic around it. */
static inline float nnp_choose(int condition, float x, float y) {
  const uint32_t mask = 0 - (uint32_t)condition;
  return nnp_from_bits((nnp_bits_of(x) & mask) | (nnp_bits_of(y) & ~mask));
}

/* The lesser of a count and a small bound. */
static inline int nnp_at_most(int64_t count, int most) { return count < most ? (int)count : most; }

/* Drops the low `count` bits, rounding to nearest and ties to even. */
static inline uint32_t nnp_round_off(uint32_t bits, int count) {
  return (bits + ((uint32_t)1 << (count - 1)) - 1 + ((bits >> count) & 1)) >> count;
}

/* The F16 conversions give the bits that hardware gives, down to a NaN's payload. */
static inline float nnp_from_f16(uint16_t half) {
  const uint32_t sign = (uint32_t)(half & 0x8000) << 16;
  const int32_t rest = half & 0x7fff;
  const uint32_t moved = ((uint32_t)rest << 13) + (rest < 0x7c00 ? 0x38000000 : 0x70000000);
  const float normal = nnp_from_bits(moved | (uint32_t)(rest > 0x7c00) << 22);
  const float size = nnp_choose(rest < 0x400, (float)rest / 16777216.0f, normal);
  return nnp_from_bits(sign | nnp_bits_of(size));
}

static inline uint16_t nnp_to_f16(float x) {
  const uint32_t sign = (nnp_bits_of(x) >> 16) & 0x8000;
  const uint32_t rest = nnp_bits_of(x) & 0x7fffffff;
  if (rest > 0x7f800000) return (uint16_t)(sign | 0x7e00 | ((rest >> 13) & 0x3ff));
  if (rest >= 0x47800000) return (uint16_t)(sign | 0x7c00);
  if (rest >= 0x38800000) return (uint16_t)(sign | nnp_round_off(rest - 0x38000000, 13));
  /* The last place of 0.5 is that of a denormal F16, so the addition does the rounding. */
  return (uint16_t)(sign | (nnp_bits_of(nnp_from_bits(rest) + 0.5f) - 0x3f000000));
}

static inline float nnp_from_bf16(uint16_t half) { return nnp_from_bits((uint32_t)half << 16); }

static inline uint16_t nnp_to_bf16(float x) {
  if (isnan(x)) return (uint16_t)(nnp_bits_of(x) >> 16 | 0x40);
  return (uint16_t)nnp_round_off(nnp_bits_of(x), 16);
}

/* Rounds towards zero and sets the last bit if anything was lost. Rounding the result to a still
 * smaller float is then the same as rounding x to it at once. */
static inline float nnp_round_to_odd(double x) {
  const float nearest = (float)x;
  if (nearest == x || isnan(x)) return nearest;
  return nnp_from_bits((nnp_bits_of(nearest) - (fabsf(nearest) > fabs(x))) | 1);
}

/* These round towards zero, saturate, and give 0 for NaN. */
static inline int32_t nnp_to_i32(double x) {
  if (fabs(x) < 2147483648.0) return (int32_t)x;
  return x > 0 ? INT32_MAX : x < 0 ? INT32_MIN : 0;
}

static inline int64_t nnp_to_i64(double x) {
  if (fabs(x) < 9223372036854775808.0) return (int64_t)x;
  return x > 0 ? INT64_MAX : x < 0 ? INT64_MIN : 0;
}

static inline uint64_t nnp_to_u64(double x) {
  return x >= 18446744073709551616.0 ? UINT64_MAX : x > 0 ? (uint64_t)x : 0;
}

#endif
