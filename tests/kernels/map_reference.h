// The element-wise functions and types as plain formulas on a number wide enough for all of them.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <numbers>

#include "kernels/map.h"

#ifdef __MINGW32__
#include "kernels/mingw/math.h"
#endif

namespace nnplay::test {

/// Holds every double and every 64-bit integer.
using Number = long double;

inline constexpr Number kInfinity = std::numeric_limits<Number>::infinity();
inline constexpr Number kNan = std::numeric_limits<Number>::quiet_NaN();

struct Format {
  nnp_element type;
  nnp_element lane;
  int size;
  bool is_signed;
  /// Bits after a float's point; 0 for an integer.
  int fraction;

  int bias() const { return (1 << (8 * size - fraction - 2)) - 1; }
  Number range() const { return std::ldexp(Number{1}, 8 * size); }
  Number lowest() const { return is_signed ? -range() / 2 : 0; }
  Number highest() const { return lowest() + range() - 1; }
};

inline constexpr Format kFormats[] = {
    {NNP_ElementF32, NNP_ElementF32, 4, true, 23}, {NNP_ElementF16, NNP_ElementF32, 2, true, 10},
    {NNP_ElementBF16, NNP_ElementF32, 2, true, 7}, {NNP_ElementF64, NNP_ElementF64, 8, true, 52},
    {NNP_ElementU8, NNP_ElementI32, 1, false, 0},  {NNP_ElementI8, NNP_ElementI32, 1, true, 0},
    {NNP_ElementU16, NNP_ElementI32, 2, false, 0}, {NNP_ElementI16, NNP_ElementI32, 2, true, 0},
    {NNP_ElementI32, NNP_ElementI32, 4, true, 0},  {NNP_ElementBool, NNP_ElementI32, 1, false, 0},
    {NNP_ElementU32, NNP_ElementI64, 4, false, 0}, {NNP_ElementI64, NNP_ElementI64, 8, true, 0},
    {NNP_ElementU64, NNP_ElementU64, 8, false, 0}};

inline const Format& format_of(nnp_element type) {
  return *std::ranges::find(kFormats, type, &Format::type);
}

inline Number wrap(const Format& format, __uint128_t bits) {
  const auto low = static_cast<Number>(bits % (__uint128_t{1} << 8 * format.size));
  return low > format.highest() ? low - format.range() : low;
}

/// What Cast makes of `x`.
inline Number cast(const Format& to, Number x, bool from_float) {
  if (to.type == NNP_ElementBool) return x != 0 ? 1 : 0;
  if (to.fraction == 0) {
    const Format& lane = format_of(to.lane);
    if (from_float) x = std::isnan(x) ? 0 : std::clamp(x, lane.lowest(), lane.highest());
    return wrap(to, static_cast<__int128_t>(x));
  }
  if (x == 0 || !std::isfinite(x)) return x;
  const int last_place = std::max(std::ilogb(x), 1 - to.bias()) - to.fraction;
  const Number rounded = std::ldexp(std::rint(std::ldexp(x, -last_place)), last_place);
  return std::ilogb(rounded) > to.bias() ? x * kInfinity : rounded;
}

inline Number decode(const Format& format, const void* from) {
  uint64_t bits = 0;
  std::memcpy(&bits, from, format.size);
  if (format.fraction == 0) return wrap(format, bits);
  const uint64_t unit = uint64_t{1} << format.fraction;
  const int top = 2 * format.bias() + 1;
  const int exponent = static_cast<int>(bits / unit) & top;
  const Number sign = bits >> (8 * format.size - 1) != 0 ? -1 : 1;
  if (exponent == top) return bits % unit == 0 ? sign * kInfinity : kNan;
  return std::ldexp(sign * (bits % unit + (exponent == 0 ? 0 : unit)),
                    std::max(exponent, 1) - format.bias() - format.fraction);
}

/// `x` must be a value of the format.
inline void encode(const Format& format, Number x, void* to) {
  uint64_t bits = 0;
  if (format.fraction == 0) {
    bits = static_cast<uint64_t>(static_cast<__int128_t>(x));
  } else if (std::isfinite(x)) {
    const int exponent = std::max(std::ilogb(x), 1 - format.bias());
    bits = (static_cast<uint64_t>(exponent + format.bias() - 1) << format.fraction) +
           static_cast<uint64_t>(std::ldexp(std::abs(x), format.fraction - exponent));
  } else {
    bits = static_cast<uint64_t>(4 * format.bias() + (std::isnan(x) ? 3 : 2))
           << (format.fraction - 1);
  }
  if (format.fraction != 0 && std::signbit(x)) bits |= uint64_t{1} << (8 * format.size - 1);
  std::memcpy(to, &bits, format.size);
}

inline bool same(Number x, Number y) { return x == y || (std::isnan(x) && std::isnan(y)); }

inline Number clamped(Number x, Number low, Number high) {
  return std::isnan(x) ? x : std::min(std::max(x, low), high);
}

inline Number real_formula(nnp_function function, Number x, Number y, Number alpha, Number beta) {
  switch (function) {
    case NNP_Abs: return std::abs(x);
    case NNP_Neg: return -x;
    case NNP_Sign: return x == 0 || std::isnan(x) ? x : std::copysign(Number{1}, x);
    case NNP_Floor: return std::floor(x);
    case NNP_Ceil: return std::ceil(x);
    case NNP_Round: return std::nearbyint(x);
    case NNP_Sqrt: return std::sqrt(x);
    case NNP_Reciprocal: return 1 / x;
    case NNP_Exp: return std::exp(x);
    case NNP_Log: return std::log(x);
    case NNP_Erf: return std::erf(x);
#ifdef __MINGW32__  // whose versions for long double know too little of pi
    case NNP_Sin: return sin(static_cast<double>(x));
    case NNP_Cos: return cos(static_cast<double>(x));
    case NNP_Tan: return tan(static_cast<double>(x));
#else
    case NNP_Sin: return std::sin(x);
    case NNP_Cos: return std::cos(x);
    case NNP_Tan: return std::tan(x);
#endif
    case NNP_Asin: return std::asin(x);
    case NNP_Acos: return std::acos(x);
    case NNP_Atan: return std::atan(x);
    case NNP_Sinh: return std::sinh(x);
    case NNP_Cosh: return std::cosh(x);
    case NNP_Tanh: return std::tanh(x);
    case NNP_Asinh: return std::asinh(x);
    case NNP_Acosh: return std::acosh(x);
    case NNP_Atanh: return std::atanh(x);
    case NNP_Affine: return alpha * x + beta;
    case NNP_Clamp: return clamped(x, alpha, beta);
    case NNP_LeakyRelu: return x < 0 ? alpha * x : x;
    case NNP_Elu: return x < 0 ? alpha * std::expm1(x) : x;
    case NNP_Sigmoid: return 1 / (1 + std::exp(-x));
    case NNP_HardSigmoid: return clamped(alpha * x + beta, 0, 1);
    case NNP_HardSwish: return x * clamped(alpha * x + beta, 0, 1);
    case NNP_Silu: return x * (1 / (1 + std::exp(-alpha * x)));
    case NNP_Gelu: return x * (1 + std::erf(x / std::sqrt(2.0L))) / 2;
    case NNP_GeluTanh:
      return x *
             (1 +
              std::tanh(std::sqrt(2 / std::numbers::pi_v<Number>) * (x + 0.044715L * x * x * x))) /
             2;
    case NNP_Softplus: return x > 1000 ? x : std::log1p(std::exp(x));
    case NNP_Quantize: return clamped((std::isnan(x) ? 0 : std::rint(x / alpha)) + beta, 0, 255);
    case NNP_Dequantize: return (x - beta) * alpha;
    case NNP_Add: return x + y;
    case NNP_Sub: return x - y;
    case NNP_Mul: return x * y;
    case NNP_Div: return x / y;
    case NNP_Rem: return std::fmod(x, y);
    case NNP_Mod: return std::fmod(x, y) + (std::fmod(x, y) * y < 0 ? y : 0);
    case NNP_Pow: return std::pow(static_cast<double>(x), static_cast<double>(y));
    case NNP_Min: return std::isunordered(x, y) ? kNan : std::min(x, y);
    case NNP_Max: return std::isunordered(x, y) ? kNan : std::max(x, y);
    case NNP_PRelu: return x < 0 ? x * y : x;
    case NNP_Equal: return x == y ? 1 : 0;
    case NNP_NotEqual: return x != y ? 1 : 0;
    case NNP_Less: return x < y ? 1 : 0;
    case NNP_LessEqual: return x <= y ? 1 : 0;
    default: return x;
  }
}

inline __uint128_t power(__uint128_t x, __int128_t y) {
  return y == 0 ? 1 : power(x * x, y / 2) * (y % 2 != 0 ? x : 1);
}

/// The low 128 bits of the true result.
inline __uint128_t integer_formula(nnp_function function, __int128_t x, __int128_t y) {
  const bool shifts_out = y < 0 || y >= 64;
  switch (function) {
    case NNP_Add: return x + y;
    case NNP_Sub: return x - y;
    case NNP_Mul: return static_cast<__uint128_t>(x) * y;
    case NNP_PRelu: return x < 0 ? x * y : x;
    case NNP_Div: return y == 0 ? 0 : x / y;
    case NNP_Rem: return y == 0 ? 0 : x % y;
    case NNP_Mod: return y == 0 ? 0 : (x % y + y) % y;
    case NNP_Pow: return y >= 0 || x == 1 || x == -1 ? power(x, y) : 0;
    case NNP_And: return x & y;
    case NNP_Or: return x | y;
    case NNP_Xor: return x ^ y;
    case NNP_ShiftLeft: return shifts_out ? 0 : x << y;
    case NNP_ShiftRight: return x >> (shifts_out ? 64 : y);
    default: return static_cast<__int128_t>(real_formula(function, x, y, 0, 0));
  }
}

/// The correctly rounded or wrapped result of one instruction.
inline Number expected_result(nnp_function function, const Format& type, const Format& result_type,
                              Number x, Number y, Number z, Number alpha, Number beta) {
  if (function == NNP_Select) return x != 0 ? y : z;
  if (function == NNP_Cast) return cast(result_type, x, type.fraction != 0);
  if (type.fraction != 0) return cast(result_type, real_formula(function, x, y, alpha, beta), true);
  const __uint128_t bits =
      integer_formula(function, static_cast<__int128_t>(x), static_cast<__int128_t>(y));
  return cast(result_type, wrap(format_of(type.lane), bits), false);
}

}  // namespace nnplay::test
