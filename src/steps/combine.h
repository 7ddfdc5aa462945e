// The scalar arithmetic with which Reduce, Prefix and Scatter combine two values.
#pragma once

#include <cmath>
#include <limits>
#include <type_traits>

#include "kernels/reduce.h"
#include "src/steps/step.h"

namespace nnplay::player {

/// What a running total of T is kept in: the 64-bit type of its kind.
template <class T>
using Total = std::conditional_t<std::is_floating_point_v<T>, double,
                                 std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>>;

/// The value that leaves any other as it is.
template <nnp_reduce_op kOp, class T>
constexpr T identity() {
  using Limits = std::numeric_limits<T>;
  if (kOp == NNP_REDUCE_MAX) return Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  if (kOp == NNP_REDUCE_MIN) return Limits::has_infinity ? Limits::infinity() : Limits::max();
  return kOp == NNP_REDUCE_PRODUCT ? 1 : 0;
}

/// Integers wrap around, and NaN propagates.
template <nnp_reduce_op kOp, class T>
T combine(T total, T x) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  if (kOp == NNP_REDUCE_SUM) return static_cast<T>(Wrapping(total) + Wrapping(x));
  if (kOp == NNP_REDUCE_PRODUCT) return static_cast<T>(Wrapping(total) * Wrapping(x));
  if (std::isnan(x)) return x;
  return (kOp == NNP_REDUCE_MAX ? x > total : x < total) ? x : total;
}

/// Returns `choose(T())` for the T that holds `type`. The converter widens the other types.
template <class Choose>
auto for_arithmetic_type(ElementType type, const Choose& choose) {
  switch (type) {
    case ElementType::F32: return choose(float{});
    case ElementType::F64: return choose(double{});
    case ElementType::I32: return choose(int32_t{});
    case ElementType::I64: return choose(int64_t{});
    case ElementType::U64: return choose(uint64_t{});
    default: reject_model("values are combined as float32, float64, int32, int64 or uint64");
  }
}

/// Returns `choose(constant)`, whose argument is `op` as a compile-time constant.
template <class Choose>
auto for_reduce_op(nnp_reduce_op op, const Choose& choose) {
  switch (op) {
    case NNP_REDUCE_SUM: return choose(std::integral_constant<nnp_reduce_op, NNP_REDUCE_SUM>());
    case NNP_REDUCE_PRODUCT:
      return choose(std::integral_constant<nnp_reduce_op, NNP_REDUCE_PRODUCT>());
    case NNP_REDUCE_MAX: return choose(std::integral_constant<nnp_reduce_op, NNP_REDUCE_MAX>());
    default: return choose(std::integral_constant<nnp_reduce_op, NNP_REDUCE_MIN>());
  }
}

}  // namespace nnplay::player
