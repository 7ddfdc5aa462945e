// Elementary functions of a vector, each within a few units in the last place.
//
// They have no branches or tables, give the limits at the infinities, and pass NaN on. The
// coefficients are minimax fits of the relative error over the ranges named.
#pragma once

#include <limits>

#include "kernels/simd/vector.h"

namespace nnplay::NNP_ISA {

/// c0 + c1 x + c2 x^2 + ...
template <class Batch, class... Rest>
inline Batch polynomial(Batch x, typename Batch::value_type c0, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return Batch(c0);
  } else {
    return fma(polynomial(x, rest...), x, Batch(c0));
  }
}

/// Adding this to a float below 2^22 rounds it to an integer, which the sum's low bits then hold.
inline constexpr float kRounder = 0x1.8p23f;

/// ln 2 in two parts, the first so short that its product with an exponent is exact.
inline constexpr float kLn2High = 0x1.62e4p-1f;
inline constexpr float kLn2Low = 1.42860682e-6f;

/// What `lifted_exp` multiplies by, so that the least denormal becomes a normal number.
inline constexpr int kLiftBits = 25;
inline constexpr float kLift = 1 << kLiftBits;
/// Here exp rounds to 0, and `scaled_exp` gives exactly 0 when lifted.
inline constexpr float kLowestExponent = -104.6f;
/// Here exp overflows.
inline constexpr float kHighestExponent = 89.0f;

/// exp(x) * 2^`bits`, for a result from 2^-126 to 2^129. At the lower end it is 0.
inline Vector scaled_exp(Vector x, Vector bits) {
  // x = n ln 2 + r, and exp x = 2^(n - 1) * 2 exp r: unlike 2^n, that power is never infinite, and
  // at the lower bound its bits are those of zero.
  const Vector bias = Vector(kRounder + 126) + bits;
  const Vector biased = fma(x, Vector(1.44269504f), bias);
  const Vector n = biased - bias;
  const Vector r = fnma(n, Vector(kLn2Low), fnma(n, Vector(kLn2High), x));
  return from_bits(bits_of(biased) << 23) * polynomial(r, 2.0f, 2.0f, 0.999999868f, 0.33333041f,
                                                       0.0833367798f, 0.0167374711f,
                                                       0.00276291196f);
}

/// exp(x) * kLift, for x up to 0. It is normal or 0, so a masked score costs no slow arithmetic on
/// denormals, and a result that is one takes a single such operation, which also rounds it.
inline Vector lifted_exp(Vector x) {
  return scaled_exp(at_least(x, Vector(kLowestExponent)), Vector(float{kLiftBits}));
}

inline Vector exp(Vector x) {
  const auto lifted = x < Vector(0.0f);
  return scaled_exp(clamp(x, Vector(kLowestExponent), Vector(kHighestExponent)),
                    xsimd::select(lifted, Vector(float{kLiftBits}), Vector(0.0f))) *
         xsimd::select(lifted, Vector(1 / kLift), Vector(1.0f));
}

/// A positive, finite number as `mantissa * 2^exponent`, with the mantissa within a factor of
/// sqrt 2 of 1.
struct Factors {
  Vector mantissa;
  Vector exponent;
};

inline Factors factors_of(Vector x) {
  const auto denormal = x < Vector(std::numeric_limits<float>::min());
  const Integers bits = bits_of(xsimd::select(denormal, x * Vector(0x1p23f), x));
  const Integers exponent = (bits - bits_of(Vector(0.707106781f))) >> 23;
  return {from_bits(bits - (exponent << 23)),
          xsimd::to_float(exponent) - xsimd::select(denormal, Vector(23.0f), Vector(0.0f))};
}

inline Vector log(Vector x) {
  // log m = 2 atanh s, for s = (m - 1) / (m + 1).
  const auto [m, n] = factors_of(x);
  const Vector s = (m - Vector(1.0f)) / (m + Vector(1.0f));
  const Vector rest = s * polynomial(s * s, 2.0f, 0.666667765f, 0.39977527f, 0.298721531f);
  const Vector y = fma(n, Vector(kLn2High), fma(n, Vector(kLn2Low), rest));
  const Vector infinity(std::numeric_limits<float>::infinity());
  const Vector nan(std::numeric_limits<float>::quiet_NaN());
  return xsimd::select(x > Vector(0.0f), xsimd::select(x < infinity, y, x),
                       xsimd::select(x == Vector(0.0f), -infinity, nan));
}

/// `factor` times the sigmoid of x. 1 / (1 + exp(-x)) would overflow before that reaches 0.
inline Vector times_sigmoid(Vector factor, Vector x) {
  const Vector power = lifted_exp(-xsimd::abs(x));
  return factor * xsimd::select(x < Vector(0.0f), power, Vector(kLift)) / (Vector(kLift) + power);
}

inline Vector sigmoid(Vector x) { return times_sigmoid(Vector(1.0f), x); }

inline Vector tanh(Vector x) {
  // Fitted up to 9, where tanh rounds to 1. At the bound the quotient is safely above 1.
  x = clamp(x, Vector(-11.0f), Vector(11.0f));
  const Vector s = x * x;
  const Vector p =
      polynomial(s, 1.0f, 0.133797199f, 3.49403688e-3f, 2.05835173e-5f, 1.33191176e-8f);
  const Vector q = polynomial(s, 1.0f, 0.467130352f, 0.0258710822f, 3.28309654e-4f, 7.76203903e-7f);
  return clamp(x * p / q, Vector(-1.0f), Vector(1.0f));
}

inline Vector erf(Vector x) {
  // Fitted up to 3.93, where erf rounds to 1. At the bound the quotient is safely above 1.
  x = clamp(x, Vector(-4.5f), Vector(4.5f));
  const Vector s = x * x;
  const Vector p = polynomial(s, 1.12837915f, 0.190783461f, 0.0527902384f, 3.77959363e-3f,
                              2.84808294e-4f, 2.04197424e-6f);
  const Vector q =
      polynomial(s, 1.0f, 0.50241016f, 0.114257371f, 0.0149974063f, 1.165209e-3f, 3.80040945e-5f);
  return clamp(x * p / q, Vector(-1.0f), Vector(1.0f));
}

}  // namespace nnplay::NNP_ISA
