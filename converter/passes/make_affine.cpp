// Makes a function of one operand of arithmetic with a number, so that a layer can apply it and a
// map has one operand fewer.
//
//   x * a,  x + b,  x - b,  b - x,  x * a + b   =>   Affine
//
// x is float32, and the number does not make it larger. A division qualifies only by a power of
// two, whose reciprocal is exact. Affine rounds its product and then its sum, so no bit changes.
#include <cmath>

#include "converter/passes/rewriting/rewrite.h"

namespace nnplay::converter {
namespace {

/// Adding it changes nothing, not even the sign of a zero.
constexpr float kNothing = -0.0F;

Value shifted(Value x, float sign, float shift) {
  const auto* inner = x.made_by<Elementwise>();
  const bool only_scales = inner != nullptr && inner->op == MapOp::Affine && inner->beta == 0 &&
                           std::signbit(inner->beta);
  if (!only_scales || !has_one_use(x)) return apply(MapOp::Affine, x, sign, shift);
  return apply(MapOp::Affine, x.node->input(0), sign * inner->alpha, shift);
}

bool has_exact_reciprocal(float number) {
  int exponent = 0;
  return std::abs(std::frexp(number, &exponent)) == 0.5F && std::isnormal(1 / number);
}

Value make(Node& node) {
  const auto* function = node.as<Elementwise>();
  if (function == nullptr || function->op < MapOp::Add || function->op > MapOp::Div ||
      node.output().element() != ElementType::F32) {
    return {};
  }
  for (const int side : {0, 1}) {
    const Value x = node.input(side);
    const std::optional<double> found = number_beside(node.input(1 - side), x);
    if (!found || !std::isfinite(*found)) continue;
    const auto number = static_cast<float>(*found);
    if (function->op == MapOp::Add) return shifted(x, 1, number);
    if (function->op == MapOp::Sub)
      return side == 0 ? shifted(x, 1, -number) : shifted(x, -1, number);
    if (function->op == MapOp::Mul) return apply(MapOp::Affine, x, number, kNothing);
    if (side == 0 && has_exact_reciprocal(number))
      return apply(MapOp::Affine, x, 1 / number, kNothing);
  }
  return {};
}

}  // namespace

int64_t make_affine(Graph& graph) { return rewrite(graph, make); }

}  // namespace nnplay::converter
