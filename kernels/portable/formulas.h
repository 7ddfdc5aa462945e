/* What each element-wise function makes of one number, or of two. */
#ifndef NNPLAY_KERNELS_PORTABLE_FORMULAS_H
#define NNPLAY_KERNELS_PORTABLE_FORMULAS_H

#include <math.h>
#include <stdint.h>

#include "kernels/function.h"

/* Keeps a NaN in x. */
#define NNP_CLAMP(x, low, high) \
  ((x) < (low) ? ((low) > (high) ? (high) : (low)) : (x) > (high) ? (high) : (x))

static inline double nnp_float_mod(double x, double y) {
  const double rest = fmod(x, y);
  if (rest == 0) return copysign(0, y);
  return (rest < 0) != (y < 0) ? rest + y : rest;
}

/* 1 / (1 + exp(-x)) would overflow before the result reaches 0. */
static inline double nnp_logistic(double x) {
  const double power = exp(-fabs(x));
  return (x < 0 ? power : 1) / (1 + power);
}

static inline float nnp_logisticf(float x) {
  const float power = expf(-fabsf(x));
  return (x < 0 ? power : 1) / (1 + power);
}

/* X(name, formula in x, y, alpha and beta) for the floating-point type T, whose functions in
 * <math.h> are named M(sin) and so on. */
/* clang-format off */
#define NNP_FLOAT_FORMULAS(X, T, M) \
  X(Identity, x) \
  X(Abs, M(fabs)(x)) \
  X(Neg, -x) \
  X(Sign, x > 0 ? 1 : x < 0 ? -1 : x) \
  X(Floor, M(floor)(x)) \
  X(Ceil, M(ceil)(x)) \
  X(Round, M(rint)(x)) \
  X(Sqrt, M(sqrt)(x)) \
  X(Reciprocal, 1 / x) \
  X(Exp, M(exp)(x)) \
  X(Log, M(log)(x)) \
  X(Erf, M(erf)(x)) \
  X(Sin, M(sin)(x)) \
  X(Cos, M(cos)(x)) \
  X(Tan, M(tan)(x)) \
  X(Asin, M(asin)(x)) \
  X(Acos, M(acos)(x)) \
  X(Atan, M(atan)(x)) \
  X(Sinh, M(sinh)(x)) \
  X(Cosh, M(cosh)(x)) \
  X(Tanh, M(tanh)(x)) \
  X(Asinh, M(asinh)(x)) \
  X(Acosh, M(acosh)(x < 1 ? 0 : x)) /* musl's gives no NaN below -1 */ \
  X(Atanh, M(atanh)(x)) \
  X(Affine, alpha * x + beta) \
  X(Clamp, NNP_CLAMP(x, alpha, beta)) \
  X(LeakyRelu, x < 0 ? alpha * x : x) \
  X(Elu, x < 0 ? alpha * M(expm1)(x) : x) \
  X(Sigmoid, M(nnp_logistic)(x)) \
  X(HardSigmoid, NNP_CLAMP(alpha * x + beta, (T)0, (T)1)) \
  X(HardSwish, x * NNP_CLAMP(alpha * x + beta, (T)0, (T)1)) \
  X(Silu, x * M(nnp_logistic)(alpha * x)) \
  X(Gelu, x / 2 * M(erfc)(x * (T)-0.70710678118654752)) \
  X(GeluTanh, x / (1 + M(exp)((T)-1.5957691216057307 * (x + (T)0.044715 * x * x * x)))) \
  X(Softplus, (x > 0 ? x : 0) + M(log1p)(M(exp)(-M(fabs)(x)))) \
  X(Quantize, NNP_CLAMP((isnan(x / alpha) ? 0 : M(rint)(x / alpha)) + beta, (T)0, (T)255)) \
  X(Dequantize, (x - beta) * alpha) \
  X(Add, x + y) \
  X(Sub, x - y) \
  X(Mul, x * y) \
  X(Div, x / y) \
  X(Rem, M(fmod)(x, y)) \
  X(Mod, (T)nnp_float_mod(x, y)) \
  X(Pow, M(pow)(x, y)) \
  X(Min, x < y || isnan(x) ? x : y) \
  X(Max, x > y || isnan(x) ? x : y) \
  X(PRelu, x < 0 ? x * y : x)
/* clang-format on */

#define NNP_COMPARE(function, x, y)          \
  ((function) == NNP_Equal      ? (x) == (y) \
   : (function) == NNP_NotEqual ? (x) != (y) \
   : (function) == NNP_Less     ? (x) < (y)  \
                                : (x) <= (y))

static inline uint64_t nnp_integer_power(uint64_t x, uint64_t y) {
  uint64_t power = 1;
  for (; y != 0; y >>= 1, x *= x) {
    if (y & 1) power *= x;
  }
  return power;
}

/* An integer function of any lane, on two's complement bits: unsigned arithmetic wraps where
 * signed arithmetic would be undefined. Smaller lanes extend their sign and keep the low bits. */
static inline uint64_t nnp_integer_formula(nnp_function function, int is_signed, uint64_t x,
                                           uint64_t y) {
  const int x_negative = is_signed && x >> 63;
  const int y_negative = is_signed && y >> 63;
  const int x_less = x_negative != y_negative ? x_negative : x < y;
  const uint64_t x_size = x_negative ? 0 - x : x;
  const uint64_t y_size = y_negative ? 0 - y : y;
  switch (function) {
    case NNP_Abs: return x_size;
    case NNP_Neg: return 0 - x;
    case NNP_Sign: return x_negative ? UINT64_MAX : x != 0;
    case NNP_Add: return x + y;
    case NNP_Sub: return x - y;
    case NNP_Mul: return x * y;
    case NNP_Div:
      if (y == 0) return 0;
      return x_negative != y_negative ? 0 - x_size / y_size : x_size / y_size;
    case NNP_Rem:
    case NNP_Mod: {
      const uint64_t size = y == 0 ? 0 : x_size % y_size;
      const uint64_t rest = x_negative ? 0 - size : size;
      return function == NNP_Mod && size != 0 && x_negative != y_negative ? rest + y : rest;
    }
    /* A negative power is a fraction, and so 0, unless x is 1 or -1. */
    case NNP_Pow: return y_negative && x_size != 1 ? 0 : nnp_integer_power(x, y_size);
    case NNP_Min: return x_less ? x : y;
    case NNP_Max: return x_less ? y : x;
    case NNP_PRelu: return x_negative ? x * y : x;
    case NNP_And: return x & y;
    case NNP_Or: return x | y;
    case NNP_Xor: return x ^ y;
    case NNP_ShiftLeft: return y < 64 ? x << y : 0;
    case NNP_ShiftRight: {
      const uint64_t sign = x_negative ? UINT64_MAX : 0;
      return y < 64 ? ((x ^ sign) >> y) ^ sign : sign;
    }
    default: return x;
  }
}

#endif
