// Element-wise kernels for the 64-bit lanes and for bytes, the rarer ones for I32, and casts.
#include <cfloat>

#include "kernels/simd/typed/map_loop.h"
#include "kernels/simd/typed/typed.h"

namespace nnplay::NNP_ISA {

extern const nnp_map_kernels kMapKernels;

namespace {

#define NNP_CASE(name, ...) \
  case NNP_##name: return NNP_PACK_KERNEL(T, T, T, (NNP_##name < NNP_Add ? 1 : 2), __VA_ARGS__)
#define NNP_COMPARISON(name, ...) \
  case NNP_##name: return NNP_PACK_KERNEL(Truth<T>, T, T, 2, (__VA_ARGS__) & 1)

/// The lane of a comparison's result, and of Select's condition.
template <class T>
using Truth = std::conditional_t<sizeof(T) == 1, uint8_t, int32_t>;

template <class P>
auto as_unsigned(P x) {
  return as<std::make_unsigned_t<ElementOf<P>>>(x);
}

/// What does not depend on the sign. T is unsigned, so that it wraps.
template <class T>
nnp_map_kernel find_wrapping(nnp_function function) {
  using Signed = std::make_signed_t<T>;
  switch (function) {
    NNP_CASE(Identity, a.x);
    NNP_CASE(Neg, -a.x);
    NNP_CASE(Add, a.x + a.y);
    NNP_CASE(Sub, a.x - a.y);
    NNP_CASE(Mul, a.x * a.y);
    NNP_CASE(And, a.x & a.y);
    NNP_CASE(Or, a.x | a.y);
    NNP_CASE(Xor, a.x ^ a.y);
    NNP_COMPARISON(Equal, a.x == a.y);
    NNP_COMPARISON(NotEqual, a.x != a.y);
    case NNP_Select: return NNP_PACK_KERNEL(T, Truth<T>, T, 3, as<Signed>(a.x) != 0 ? a.y : a.z);
    default: return nullptr;
  }
}

template <class T>
nnp_map_kernel find_ordering(nnp_function function) {
  if (int{function} == NNP_MAX_MIN)
    return NNP_PACK_KERNEL(T, T, T, 3, lesser(greater(a.x, a.y), a.z));
  switch (function) {
    NNP_CASE(Min, lesser(a.x, a.y));
    NNP_CASE(Max, greater(a.x, a.y));
    NNP_COMPARISON(Less, a.x < a.y);
    NNP_COMPARISON(LessEqual, a.x <= a.y);
    default: return nullptr;
  }
}

template <class T>
nnp_map_kernel find_signed(nnp_function function) {
  switch (function) {
    NNP_CASE(Abs, a.x < 0 ? -as_unsigned(a.x) : as_unsigned(a.x));
    NNP_CASE(Sign, (a.x < 0) - (a.x > 0));
    default: return nullptr;
  }
}

template <class T>
nnp_map_kernel find_shift(nnp_function function) {
  static constexpr int kBits = sizeof(T) * 8;
  switch (function) {
    NNP_CASE(ShiftLeft, as_unsigned(a.y) < kBits ? as_unsigned(a.x) << (a.y & (kBits - 1)) : 0);
    NNP_CASE(ShiftRight, as_unsigned(a.y) < kBits ? a.x >> (a.y & (kBits - 1)) : as<T>(a.x < 0));
    default: return nullptr;
  }
}

/// Whether each is that of an int32, but for the lowest.
template <class P>
auto is_small(P x) {
  return (x > INT32_MIN) & (x <= INT32_MAX);
}

/// Div, Rem or Mod. A quotient of such integers in doubles truncates to the true one.
template <class P>
P divided(const PackArguments<P, P>& a) {
  const auto valid = is_small(a.x) & is_small(a.y) & (a.y != 0);
  const auto x = as<int32_t>(a.x & valid);
  const auto y = as<int32_t>(valid ? a.y : 1);
  const auto quotient = as<int32_t>(as<double>(x) / as<double>(y));
  auto result = a.block.function == NNP_Div ? quotient : x - quotient * y;
  if (a.block.function == NNP_Mod) result += (result != 0) & ((result ^ y) < 0) & y;
  return where_valid(as<ElementOf<P>>(result), valid, a);
}

template <class T>
nnp_map_kernel find_division(nnp_function function) {
  using Kernel = PackKernel<T, T, T, 2, decltype([](const auto& a) { return divided(a); }), double>;
  return function >= NNP_Div && function <= NNP_Mod ? Kernel::kernel : nullptr;
}

/// By squaring. To a negative power, all but 1 and -1 give a fraction, and so 0.
template <class P>
auto integer_power(P base, P exponent) {
  auto x = as_unsigned(base);
  auto y = as_unsigned(exponent < 0 ? exponent & 1 : exponent);
  auto power = (y & 1) != 0 ? x : 1;
  while (!all_of((y >>= 1) == 0)) {
    x *= x;
    power = (y & 1) != 0 ? power * x : power;
  }
  const auto is_whole = (exponent >= 0) | (base == 1) | (base == -1);
  return is_whole ? power : 0;
}

template <class T>
nnp_map_kernel find_power(nnp_function function) {
  return function == NNP_Pow ? NNP_PACK_KERNEL(T, T, T, 2, integer_power(a.x, a.y)) : nullptr;
}

/// Any byte but 0 is true.
nnp_map_kernel find_for_bools(nnp_function function) {
  using T = uint8_t;
  switch (function == NNP_Xor ? NNP_NotEqual : function) {
    NNP_CASE(Identity, (a.x != 0) & 1);
    NNP_COMPARISON(And, (a.x != 0) & (a.y != 0));
    NNP_COMPARISON(Or, (a.x | a.y) != 0);
    NNP_COMPARISON(Equal, (a.x == 0) == (a.y == 0));
    NNP_COMPARISON(NotEqual, (a.x == 0) ^ (a.y == 0));
    case NNP_Select: return NNP_PACK_KERNEL(T, T, T, 3, ((a.x != 0 ? a.y : a.z) != 0) & 1);
    default: return nullptr;
  }
}

nnp_map_kernel find_for_doubles(nnp_function function) {
  using T = double;
  switch (function) {
    NNP_COMPARISON(Equal, a.x == a.y);
    NNP_COMPARISON(NotEqual, a.x != a.y);
    case NNP_Identity:
    case NNP_Select: return find_wrapping<uint64_t>(function);
    default: return find_real_function(function, NNP_ElementF64);
  }
}

template <class... Find>
nnp_map_kernel first_of(nnp_function function, Find... find) {
  nnp_map_kernel kernel = nullptr;
  ((kernel = kernel != nullptr ? kernel : find(function)), ...);
  return kernel;
}

nnp_map_kernel find_function(nnp_function function, nnp_element lane) {
  switch (lane) {
    case NNP_ElementF32: return find_real_function(function, lane);
    case NNP_ElementF64: return first_of(function, find_ordering<double>, find_for_doubles);
    case NNP_ElementI32:
      return first_of(function, find_signed<int32_t>, find_shift<int32_t>, find_division<int32_t>,
                      find_power<int32_t>);
    case NNP_ElementI64:
      return first_of(function, find_wrapping<uint64_t>, find_ordering<int64_t>,
                      find_signed<int64_t>, find_shift<int64_t>, find_division<int64_t>,
                      find_power<int64_t>);
    case NNP_ElementU64:
      return first_of(function, find_wrapping<uint64_t>, find_ordering<uint64_t>,
                      find_shift<uint64_t>);
    case NNP_ElementU8: return first_of(function, find_wrapping<uint8_t>, find_ordering<uint8_t>);
    case NNP_ElementI8:
      return first_of(function, find_wrapping<uint8_t>, find_ordering<int8_t>, find_signed<int8_t>);
    case NNP_ElementBool: return find_for_bools(function);
    default: return nullptr;
  }
}

template <class R, class X>
nnp_map_kernel plain_cast() {
  return NNP_PACK_KERNEL(R, X, X, 1, a.x);
}

/// Few CPUs convert vectors of 64-bit integers, but most of those are small.
template <class R, class X>
nnp_map_kernel cast_through_int32() {
  return &PackKernel<R, X, X, 1, decltype([](const auto& a) {
                       const auto valid = (a.x > -0x7fffff00) & (a.x < 0x7fffff00);
                       return where_valid(as<R>(as<int32_t>(valid ? a.x : 0)), valid, a);
                     })>::kernel;
}

/// Each half becomes the fraction of a power of two, which is then taken off.
Pack<double> as_doubles(Pack<int64_t> x) {
  const auto halves = [](Pack<uint64_t> half, double power) {
    return std::bit_cast<Pack<double>>(half | std::bit_cast<uint64_t>(power));
  };
  const Pack<uint64_t> biased = as_unsigned(x) ^ (uint64_t{1} << 63);
  return (halves(biased >> 32, 0x1p84) - (0x1p84 + 0x1p63 + 0x1p52)) +
         halves(biased & 0xffffffff, 0x1p52);
}

/// Keeps a float's digits, and sets the last if any was lost. To round that to float16 is the same
/// as to round x to it at once.
Pack<double> rounded_to_odd(Pack<double> x) {
  constexpr uint64_t kLost = (uint64_t{1} << (DBL_MANT_DIG - FLT_MANT_DIG)) - 1;
  const auto bits = std::bit_cast<Pack<uint64_t>>(x);
  return std::bit_cast<Pack<double>>((bits | ((bits & kLost) + kLost)) & ~kLost);
}

void doubles_to_halves(const nnp_map_block* block) {
  NNP_PACK_KERNEL(float, double, double, 1, rounded_to_odd(a.x))(block);
  nnp_map_block floats = *block;
  floats.lane = NNP_ElementF32;
  floats.operand[0] = block->result;
  kMapKernels.find(NNP_Cast, NNP_ElementF32, NNP_ElementF16)(&floats);
}

constexpr int pair_of(nnp_element from, nnp_element to) { return from * int{NNP_ELEMENT_END} + to; }

nnp_map_kernel find_cast(nnp_element lane, nnp_element type) {
  const auto is_byte = [](nnp_element each) {
    return each == NNP_ElementU8 || each == NNP_ElementI8 || each == NNP_ElementBool;
  };
  if (is_byte(lane)) {
    const bool tests = lane == NNP_ElementBool || type == NNP_ElementBool;
    return is_byte(type) ? find_function(NNP_Identity, tests ? NNP_ElementBool : lane) : nullptr;
  }
  switch (pair_of(lane, type)) {
#define NNP_CAST(from, to, ...) \
  case pair_of(NNP_Element##from, NNP_Element##to): return __VA_ARGS__
    NNP_CAST(F32, F64, plain_cast<double, float>());
    NNP_CAST(F32, I64, cast_through_int32<int64_t, float>());
    NNP_CAST(F64, F32, plain_cast<float, double>());
    NNP_CAST(F64, F16, doubles_to_halves);
    NNP_CAST(F64, I32, cast_through_int32<int32_t, double>());
    NNP_CAST(F64, I64, cast_through_int32<int64_t, double>());
    NNP_CAST(F64, Bool, NNP_PACK_KERNEL(int32_t, double, double, 1, (a.x != 0) & 1));
    NNP_CAST(I32, F64, plain_cast<double, int32_t>());
    NNP_CAST(I32, I64, plain_cast<int64_t, int32_t>());
    NNP_CAST(I32, I16,
             NNP_PACK_KERNEL(int32_t, int32_t, int32_t, 1, ((a.x & 0xffff) ^ 0x8000) - 0x8000));
    NNP_CAST(I32, U16, NNP_PACK_KERNEL(int32_t, int32_t, int32_t, 1, a.x & 0xffff));
    NNP_CAST(I64, F32, cast_through_int32<float, int64_t>());
    NNP_CAST(I64, F64, NNP_PACK_KERNEL(double, int64_t, int64_t, 1, as_doubles(a.x)));
    NNP_CAST(I64, I32, plain_cast<int32_t, int64_t>());
    NNP_CAST(I64, I64, find_function(NNP_Identity, lane));
    NNP_CAST(I64, U32, NNP_PACK_KERNEL(int64_t, int64_t, int64_t, 1, a.x & 0xffffffff));
    NNP_CAST(I64, Bool, NNP_PACK_KERNEL(int32_t, int64_t, int64_t, 1, (a.x != 0) & 1));
#undef NNP_CAST
    default: return nullptr;
  }
}

#undef NNP_CASE
#undef NNP_COMPARISON

void convert_run(nnp_map_kernel kernel, const void* x, void* y, int64_t count) {
  const nnp_map_block block{
      .rows = 1, .columns = count, .result = {y, 0, 1}, .operand = {{const_cast<void*>(x), 0, 1}}};
  kernel(&block);
}

}  // namespace

nnp_map_kernel find_typed_map(nnp_function function, nnp_element lane, nnp_element result_type) {
  const nnp_map_kernel kernel =
      function == NNP_Cast ? find_cast(lane, result_type) : find_function(function, lane);
  return kernel != nullptr ? kernel : nnp_portable_map.find(function, lane, result_type);
}

void typed_to_lanes(nnp_element type, const void* x, int64_t x_stride, void* lanes, int64_t count) {
  switch (x_stride == 1 ? type : NNP_ELEMENT_END) {
    case NNP_ElementI16: return convert_run(plain_cast<int32_t, int16_t>(), x, lanes, count);
    case NNP_ElementU16: return convert_run(plain_cast<int32_t, uint16_t>(), x, lanes, count);
    case NNP_ElementU32: return convert_run(plain_cast<int64_t, uint32_t>(), x, lanes, count);
    case NNP_ElementBF16:
      return convert_run(NNP_PACK_KERNEL(uint32_t, uint16_t, uint16_t, 1, as<uint32_t>(a.x) << 16),
                         x, lanes, count);
    default: return nnp_portable_map.to_lanes(type, x, x_stride, lanes, count);
  }
}

void typed_from_lanes(nnp_element type, const void* lanes, void* y, int64_t y_stride,
                      int64_t count) {
  switch (y_stride == 1 ? type : NNP_ELEMENT_END) {
    case NNP_ElementI16:
    case NNP_ElementU16: return convert_run(plain_cast<uint16_t, int32_t>(), lanes, y, count);
    case NNP_ElementU32: return convert_run(plain_cast<int32_t, int64_t>(), lanes, y, count);
    default: return nnp_portable_map.from_lanes(type, lanes, y, y_stride, count);
  }
}

}  // namespace nnplay::NNP_ISA
