#include "converter/passes/rewriting/scale_or_shift.h"

#include <algorithm>
#include <limits>

#include "converter/passes/rewriting/rewrite.h"

namespace nnplay::converter {
namespace {

/// A weight matters if it is at least this share of the largest.
constexpr double kLeastShare = 0x1p-20;
/// Terms of order one keep 15 bits beside a bias of this size.
constexpr double kLargestBias = 256;
/// Two shifts cancel if their sum is this many times smaller than the first.
constexpr double kMostCancellation = 16;

/// The c in (x - mean) * c, if `centred` is such a difference and nothing else needs it.
Value standardising_scale(Value centred, int axis) {
  if (!made_by(centred, MapOp::Sub) || !has_one_use(centred)) return {};
  const auto [next, side] = centred.uses()[0];
  const auto* function = next->as<Elementwise>();
  if (function == nullptr || function->op != MapOp::Mul) return {};
  const Value factor = next->input(1 - side);
  if (!is_constant(factor) || element_count(factor.shape()) != centred.extent(axis)) return {};
  // It may stand later in the graph, so it is made again here.
  return vector_along(constant(centred.graph(), *tensor_of(factor)), centred.shape(), axis);
}

}  // namespace

std::optional<ScaleOrShift> ScaleOrShift::making(Value value, int axis) {
  const auto* function = value.made_by<Elementwise>();
  if (function == nullptr || function->op < MapOp::Add || function->op > MapOp::Div ||
      value.element() != ElementType::F32) {
    return std::nullopt;
  }
  const MapOp op = function->op;
  for (int side = 0; side < (op == MapOp::Add || op == MapOp::Mul ? 2 : 1); ++side) {
    const Value x = value.node->input(side);
    if (x.shape() != value.shape()) continue;
    Value vector = vector_along(value.node->input(1 - side), x.shape(), axis);
    if (!vector) continue;
    const bool divides = op == MapOp::Div;
    if (op == MapOp::Sub) vector = -vector;
    if (divides) vector = 1.0 / vector;
    // An infinity would meet zeros, or others of its kind, that it does not meet now.
    if (is_constant(vector) && is_finite(vector)) {
      return ScaleOrShift{x, vector, op == MapOp::Mul || divides, divides};
    }
  }
  return std::nullopt;
}

bool ScaleOrShift::keeps_in_range(Value weights, Value bias) const {
  using Limits = std::numeric_limits<float>;
  const Magnitudes factors = magnitudes_of(vector);
  const double weight = is_constant(weights) ? magnitudes_of(weights).largest : 1;
  const double term = is_constant(bias) ? magnitudes_of(bias).largest : 0;
  return factors.largest <= kLargestFactor &&
         factors.largest * std::max(weight, term) < Limits::max() &&
         (weight == 0 || factors.least_nonzero * weight * kLeastShare >= Limits::min());
}

bool ScaleOrShift::can_join(Value bias, Value result, int axis) const {
  if (bias && !is_constant(bias)) return false;
  const double first = bias ? largest_magnitude(bias) : 0;
  if (first > kLargestBias) return false;
  const Value sum = bias ? bias + vector : vector;
  // A mean is as large as what it is taken from, and may well cancel a bias. What counts is its
  // size once it is standardised.
  if (const Value scale = standardising_scale(result, axis)) {
    return largest_magnitude(sum * min(apply(MapOp::Abs, scale), 1.0)) <= kLargestBias;
  }
  return largest_magnitude(vector) <= kLargestBias &&
         first <= kMostCancellation * largest_magnitude(sum);
}

}  // namespace nnplay::converter
