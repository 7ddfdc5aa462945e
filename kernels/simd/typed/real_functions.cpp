// The functions of doubles, and the rarer ones of floats. Each is fast for the usual arguments, and
// leaves the others to the C library.
#include <array>
#include <cfloat>
#include <numbers>

#include "kernels/simd/partial_functions.h"
#include "kernels/simd/typed/map_loop.h"

namespace nnplay::NNP_ISA {
namespace {

using Reals = Pack<double>;
using Words = Pack<uint64_t>;

/// The same numbers as xsimd's type, and back.
auto batch(Reals x) { return std::bit_cast<Doubles>(x); }
auto batch(Pack<float> x) { return std::bit_cast<Vector>(x); }
auto pack(Doubles x) { return std::bit_cast<Reals>(x); }
auto pack(Vector x) { return std::bit_cast<Pack<float>>(x); }

template <class P>
P magnitude(P x) {
  return pack(xsimd::abs(batch(x)));
}
/// `size` is not negative.
template <class P>
P with_sign_of(P x, P size) {
  return pack(batch(size) ^ batch(x) ^ batch(magnitude(x)));
}
/// z - x y, rounded once.
template <class P, class Factor>
P less_product(P z, P x, Factor y) {
  return pack(exact_fma(batch(-x), batch(P{} + y), batch(z)));
}

/// Adding this to a double below 2^51 rounds it to an integer, which the sum's low bits then hold.
constexpr double kWideRounder = 0x1.8p52;
/// What the nearest double lacks.
constexpr double kLn2Rest = 2.3190468138462996e-17;

/// The first `kTerms` of the series c(0) + c(1) x + c(2) x^2 + ...
template <int kTerms, class Coefficient>
Reals series(Reals x, Coefficient c) {
  Doubles sum(c(kTerms - 1));
#pragma GCC unroll 16
  for (int i = kTerms - 2; i >= 0; --i) sum = fma(sum, batch(x), Doubles(c(i)));
  return pack(sum);
}

constexpr auto kInverseFactorials = [] {
  std::array<double, 24> inverses{1};
  for (size_t i = 1; i < inverses.size(); ++i)
    inverses[i] = inverses[i - 1] / static_cast<double>(i);
  return inverses;
}();

/// exp(x) is power * (1 + rest), for x within kLargestExponent.
struct Exponential {
  explicit Exponential(Reals x) {
    const Reals rounded = x * std::numbers::log2e + (kWideRounder + 1023);
    const Reals n = rounded - (kWideRounder + 1023);
    const Reals r = less_product(less_product(x, n, std::numbers::ln2), n, kLn2Rest);
    power = std::bit_cast<Reals>(std::bit_cast<Words>(rounded) << 52);
    rest = r + r * r * series<12>(r, [](int i) { return kInverseFactorials[i + 2]; });
  }
  Reals value() const { return power + power * rest; }
  Reals less_one() const { return (power - 1) + power * rest; }

  Reals power;
  Reals rest;
};
constexpr double kLargestExponent = 700;

Reals clamped(Reals x, double low, double high) {
  const Reals raised = x < low ? low : x;
  return raised > high ? high : raised;
}

Reals wide_sigmoid(Reals x) {
  const Reals power = Exponential(-magnitude(x)).value();
  return (x < 0 ? power : 1) / (1 + power);
}

Reals wide_tanh(Reals x) {
  // From here on it rounds to 1.
  const Reals rise = Exponential(2 * lesser(magnitude(x), Reals{} + 20)).less_one();
  return with_sign_of(x, rise / (rise + 2));
}

/// Of a positive, normal number: log m = 2 atanh s, for s = (m - 1) / (m + 1).
Reals wide_log(Reals x) {
  const Words biased = std::bit_cast<Words>(x) + (std::bit_cast<uint64_t>(1.0) -
                                                  std::bit_cast<uint64_t>(std::numbers::sqrt2 / 2));
  const Words exponent = biased >> 52;
  const Reals f = std::bit_cast<Reals>(std::bit_cast<Words>(x) - ((exponent - 1023) << 52)) - 1;
  const Reals n = std::bit_cast<Reals>(exponent + std::bit_cast<uint64_t>(kWideRounder)) -
                  (kWideRounder + 1023);
  const Reals s = f / (f + 2);
  const Reals rest = s * s * series<10>(s * s, [](int i) { return 2.0 / (2 * i + 3); });
  return less_product(f - s * (f - rest) + n * kLn2Rest, -n, std::numbers::ln2);
}

/// sin(x + phase * pi), for a phase of 0 or 1/2, and x within kLargestAngle.
Reals wide_sine(Reals x, double phase) {
  const Reals rounded = (x * std::numbers::inv_pi + phase) + kWideRounder;
  const Reals turns = rounded - kWideRounder - phase;
  Reals r = less_product(x, turns, std::numbers::pi);
  r = less_product(less_product(r, turns, 1.2246467991473532e-16), turns, -2.9947698097183397e-33);
  const Reals rest = series<11>(-r * r, [](int i) { return kInverseFactorials[2 * i + 3]; });
  const Reals size = lesser(magnitude(less_product(r, r * r * r, rest)), Reals{} + 1);
  return std::bit_cast<Reals>(std::bit_cast<Words>(with_sign_of(r, size)) ^
                              std::bit_cast<Words>(rounded) << 63);
}
constexpr double kLargestAngle = 1e9;

/// Squares and cubes are multiplied out, as those of floats are.
Reals wide_power(Reals x, Reals y) {
  Reals power = y == 3 ? x * x * x : x * x;
  const auto is_known = (y == 2) | (y == 3);
  if (all_of(is_known)) return power;
  for (int i = 0; i < kCountOf<Reals>; ++i) {
    if (is_known[i] == 0) power[i] = std::pow(x[i], y[i]);
  }
  return power;
}

/// Rem or Mod. It is exact while the quotient is a small integer.
template <class P>
P remainder_of(const PackArguments<P, P>& a) {
  using T = ElementOf<P>;
  const P x = magnitude(a.x);
  const P y = magnitude(a.y);
  const P quotient = pack(xsimd::floor(batch(x / y)));
  const P rough = less_product(x, quotient, y);
  P rest = with_sign_of(a.x, rough < 0 ? rough + y : rough);
  if (a.block.function == NNP_Mod) {
    rest = rest == 0 ? with_sign_of(a.y, P{}) : (rest < 0) != (a.y < 0) ? rest + a.y : rest;
  }
  return where_valid(rest, (quotient < T{0x1p22}) & (y <= std::numeric_limits<T>::max()), a);
}

/// log(1 + x), for a finite x that is not negative.
Pack<float> log_one_plus(Pack<float> x) {
  const Pack<float> sum = 1 + x;
  return pack(log(batch(sum))) + (x - (sum - 1)) / sum;
}

Pack<float> root(Pack<float> x) { return pack(square_root(batch(x))); }

Pack<float> hyperbolic_sine(Pack<float> x) {
  const Pack<float> power = pack(exp(batch(magnitude(x))));
  const Pack<float> near =
      x +
      x * x * x * pack(polynomial(batch(x * x), 1.0F / 6, 1.0F / 120, 1.0F / 5040, 1.0F / 362880));
  return magnitude(x) < 1 ? near : with_sign_of(x, 0.5F * power - 0.5F / power);
}

Pack<float> hyperbolic_cosine(Pack<float> x) {
  const Pack<float> power = pack(exp(batch(magnitude(x))));
  return 0.5F * power + 0.5F / power;
}

Pack<float> inverse_sinh(Pack<float> x) {
  return with_sign_of(x, log_one_plus(magnitude(x) + x * x / (1 + root(1 + x * x))));
}

Pack<float> inverse_cosh(Pack<float> x) { return log_one_plus((x - 1) + root((x - 1) * (x + 1))); }

Pack<float> inverse_tanh(Pack<float> x) {
  return with_sign_of(x, 0.5F * log_one_plus(2 * magnitude(x) / (1 - magnitude(x))));
}

/// Below these, exp and a square do not overflow.
constexpr float kModerate = 88;
constexpr float kLarge = 1e18F;

#define NNP_CASE(name, ...) \
  case NNP_##name: return NNP_PACK_KERNEL(T, T, T, (NNP_##name < NNP_Add ? 1 : 2), __VA_ARGS__)

nnp_map_kernel find_for_floats(nnp_function function) {
  using T = float;
  switch (function == NNP_Mod ? NNP_Rem : function) {
    NNP_CASE(Tan, pack(sin(batch(a.x)) / cos(batch(a.x))));
    NNP_CASE(Asin, pack(xsimd::asin(batch(a.x))));
    NNP_CASE(Acos, pack(xsimd::acos(batch(a.x))));
    NNP_CASE(Atan, pack(xsimd::atan(batch(a.x))));
    NNP_CASE(Sinh, where_valid(hyperbolic_sine(a.x), magnitude(a.x) < kModerate, a));
    NNP_CASE(Cosh, where_valid(hyperbolic_cosine(a.x), magnitude(a.x) < kModerate, a));
    NNP_CASE(Asinh, where_valid(inverse_sinh(a.x), magnitude(a.x) < kLarge, a));
    NNP_CASE(Acosh, where_valid(inverse_cosh(a.x), (a.x >= 1) & (a.x < kLarge), a));
    NNP_CASE(Atanh, where_valid(inverse_tanh(a.x), magnitude(a.x) < 1, a));
    NNP_CASE(Rem, remainder_of(a));
    default: return nullptr;
  }
}

nnp_map_kernel find_for_doubles(nnp_function function) {
  using T = double;
  switch (function == NNP_Mod ? NNP_Rem : function) {
    NNP_CASE(Abs, magnitude(a.x));
    NNP_CASE(Neg, -a.x);
    NNP_CASE(Sign, a.x > 0 ? 1 : a.x < 0 ? -1 : a.x);
    NNP_CASE(Floor, with_sign_of(a.x, magnitude(pack(xsimd::floor(batch(a.x))))));
    NNP_CASE(Ceil, with_sign_of(a.x, magnitude(pack(xsimd::ceil(batch(a.x))))));
    NNP_CASE(Round, with_sign_of(a.x, magnitude(pack(xsimd::nearbyint(batch(a.x))))));
    NNP_CASE(Sqrt, pack(xsimd::sqrt(batch(a.x))));
    NNP_CASE(Reciprocal, 1 / a.x);
    NNP_CASE(Exp, where_valid(Exponential(a.x).value(), magnitude(a.x) < kLargestExponent, a));
    NNP_CASE(Log, where_valid(wide_log(a.x), (a.x >= DBL_MIN) & (a.x <= DBL_MAX), a));
    NNP_CASE(Sin, where_valid(wide_sine(a.x, 0), (magnitude(a.x) < kLargestAngle) & (a.x != 0), a));
    NNP_CASE(Cos, where_valid(wide_sine(a.x, 0.5), magnitude(a.x) < kLargestAngle, a));
    NNP_CASE(Tanh, wide_tanh(a.x));
    NNP_CASE(Sigmoid, where_valid(wide_sigmoid(a.x), magnitude(a.x) < kLargestExponent, a));
    NNP_CASE(Affine, double{a.block.alpha} * a.x + double{a.block.beta});
    NNP_CASE(Clamp, clamped(a.x, a.block.alpha, a.block.beta));
    NNP_CASE(LeakyRelu, a.x < 0 ? double{a.block.alpha} * a.x : a.x);
    NNP_CASE(Add, a.x + a.y);
    NNP_CASE(Sub, a.x - a.y);
    NNP_CASE(Mul, a.x * a.y);
    NNP_CASE(Div, a.x / a.y);
    NNP_CASE(Rem, remainder_of(a));
    NNP_CASE(Pow, wide_power(a.x, a.y));
    NNP_CASE(PRelu, a.x < 0 ? a.x * a.y : a.x);
    default: return nullptr;
  }
}

#undef NNP_CASE

}  // namespace

nnp_map_kernel find_real_function(nnp_function function, nnp_element lane) {
  return lane == NNP_ElementF32 ? find_for_floats(function) : find_for_doubles(function);
}

}  // namespace nnplay::NNP_ISA
