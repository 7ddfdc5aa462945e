// Sine, cosine and power of a vector: fast for the usual arguments, and left to the C library, lane
// by lane, for the others. So no lane's result depends on its neighbours.
#pragma once

#include <bit>
#include <cmath>
#include <limits>

#include "kernels/simd/elementary.h"

#ifdef __MINGW32__
#include "kernels/mingw/math.h"
#endif

namespace nnplay::NNP_ISA {

using Mask = Vector::batch_bool_type;

/// `fast` in the lanes where it is `valid`, and `exact(x, y)` in the others.
[[gnu::noinline]] inline Vector mend(Vector fast, Mask valid, Vector x, Vector y,
                                     float (*exact)(float, float)) {
  float results[kLanes];
  float keep[kLanes];
  float xs[kLanes];
  float ys[kLanes];
  store(results, fast);
  store(keep, xsimd::select(valid, Vector(1.0f), Vector(0.0f)));
  store(xs, x);
  store(ys, y);
  for (int lane = 0; lane < kLanes; ++lane) {
    if (keep[lane] == 0) results[lane] = exact(xs[lane], ys[lane]);
  }
  return load(results);
}

/// sin(x + phase * pi), for a phase of 0 or 1/2.
inline Vector shifted_sine(Vector x, float phase, float (*exact)(float, float)) {
  // Up to here, three floats' worth of pi leave the remainder its precision.
  constexpr float kLargestAngle = 1e5f;
  const Vector rounded = fma(x, Vector(0.318309886f), Vector(phase)) + Vector(kRounder);
  const Vector turns = rounded - Vector(kRounder) - Vector(phase);
  Vector r = exact_fnma(turns, Vector(3.14159274f), x);
  r = exact_fnma(turns, Vector(-8.74227766e-8f), r);
  r = fnma(turns, Vector(-3.43024902e-15f), r);
  // A minimax fit up to pi / 2, with the last coefficient raised just so far that cos 0 is 1.
  const Vector s = r * r;
  const Vector sine =
      fma(r * s, polynomial(s, -0.166666575f, 8.33301087e-3f, -1.9805404e-4f, 2.597e-6f), r);
  const Vector y = clamp(sine, Vector(-1.0f), Vector(1.0f)) ^ from_bits(bits_of(rounded) << 31);
  const Mask valid = xsimd::abs(x) <= Vector(kLargestAngle);
  return xsimd::all(valid) ? y : mend(y, valid, x, x, exact);
}

inline Vector sin(Vector x) {
  return shifted_sine(x, 0, [](float angle, float) { return sinf(angle); });
}

inline Vector cos(Vector x) {
  return shifted_sine(x, 0.5f, [](float angle, float) { return cosf(angle); });
}

/// (mantissa * 2^exponent)^y to ten digits, by the series of atanh and of exp. In floats the
/// logarithm's error would grow with y, and 10^4 would not be 10000.
inline Doubles precise_power(Doubles mantissa, Doubles exponent, Doubles y) {
  const Doubles s = (mantissa - Doubles(1.0)) / (mantissa + Doubles(1.0));
  const Doubles atanh =
      s * polynomial(s * s, 1.0, 1.0 / 3, 1.0 / 5, 1.0 / 7, 1.0 / 9, 1.0 / 11, 1.0 / 13);
  const Doubles log2 = y * fma(atanh, Doubles(2.8853900817779268), exponent);
  const Doubles bounded = xsimd::min(xsimd::max(log2, Doubles(-200.0)), Doubles(200.0));
  const Doubles bias(0x1.8p52 + 1023);
  const Doubles biased = bounded + bias;
  const Doubles r = (bounded - (biased - bias)) * Doubles(0.69314718055994531);
  const auto scale = std::bit_cast<xsimd::batch<int64_t, Arch>>(biased) << 52;
  return std::bit_cast<Doubles>(scale) * polynomial(r, 1.0, 1.0, 1.0 / 2, 1.0 / 6, 1.0 / 24,
                                                    1.0 / 120, 1.0 / 720, 1.0 / 5040, 1.0 / 40320);
}

[[gnu::noinline]] inline Vector any_power(Vector x, Vector y, Vector known, Mask is_known) {
  const auto [mantissa, exponent] = factors_of(x);
  const Vector power =
      to_floats(precise_power(low_doubles(mantissa), low_doubles(exponent), low_doubles(y)),
                precise_power(high_doubles(mantissa), high_doubles(exponent), high_doubles(y)));
  const Vector infinity(std::numeric_limits<float>::infinity());
  const Mask valid = is_known | ((x > Vector(0.0f)) & (x < infinity) & (xsimd::abs(y) < infinity));
  const Vector result = xsimd::select(is_known, known, power);
  if (xsimd::all(valid)) return result;
  return mend(result, valid, x, y, [](float base, float to) { return std::pow(base, to); });
}

/// Squares and cubes, which are most powers in networks, are multiplied out.
inline Vector pow(Vector x, Vector y) {
  const Mask is_cube = y == Vector(3.0f);
  const Mask is_known = is_cube | (y == Vector(2.0f));
  const Vector known = xsimd::select(is_cube, x * x * x, x * x);
  return xsimd::all(is_known) ? known : any_power(x, y, known, is_known);
}

}  // namespace nnplay::NNP_ISA
