// Replaces float32 arithmetic with a number by something cheaper that gives the same result.
//
//   x * 1, x / 1, x + 0, x - 0, pow(x, 1)   =>   x
//   pow(x, 2), pow(x, 3), pow(x, 0.5)       =>   x * x, x * x * x, sqrt(x)
//   pow(x, -0.5)                            =>   1 / sqrt(x)
//   max(x, a), min(x, b)                    =>   one Clamp, together with a Clamp before them
//   prelu(x, a)                             =>   LeakyRelu
//
// The number must not make x larger by broadcasting.
#include <cmath>
#include <limits>

#include "converter/passes/rewrite.h"

namespace nnplay::converter {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

Value clamped(Value x, float low, float high) {
  if (low == -kInfinity && high == kInfinity) return x;
  const auto* inner = x.made_by<Elementwise>();
  if (inner == nullptr || inner->op != MapOp::Clamp || !has_one_use(x)) {
    return apply(MapOp::Clamp, x, low, high);
  }
  const auto through_outer = [&](float bound) { return std::min(std::max(bound, low), high); };
  return apply(MapOp::Clamp, x.node->input(0), through_outer(inner->alpha),
               through_outer(inner->beta));
}

Value with_number(MapOp op, Value x, float number) {
  switch (op) {
    case MapOp::Add:
    case MapOp::Sub: return number == 0 ? x : Value{};
    case MapOp::Mul:
    case MapOp::Div: return number == 1 ? x : Value{};
    case MapOp::Max: return clamped(x, number, kInfinity);
    case MapOp::Min: return clamped(x, -kInfinity, number);
    case MapOp::PRelu: return apply(MapOp::LeakyRelu, x, number);
    case MapOp::Pow:
      if (number == 1) return x;
      if (number == 2) return x * x;
      if (number == 3) return x * x * x;
      if (number == -0.5F) return apply(MapOp::Reciprocal, apply(MapOp::Sqrt, x));
      return number == 0.5F ? apply(MapOp::Sqrt, x) : Value{};
    default: return {};
  }
}

Value simplify(Node& node) {
  const auto* function = node.as<Elementwise>();
  if (function == nullptr || node.inputs().size() != 2 ||
      node.input(0).element() != ElementType::F32) {
    return {};
  }
  const MapOp op = function->op;
  const bool commutes =
      op == MapOp::Add || op == MapOp::Mul || op == MapOp::Max || op == MapOp::Min;
  for (int side = 0; side < (commutes ? 2 : 1); ++side) {
    const Value x = node.input(side);
    const std::optional<double> number = number_beside(node.input(1 - side), x);
    if (number && !std::isnan(*number)) return with_number(op, x, static_cast<float>(*number));
  }
  return {};
}

}  // namespace

int64_t simplify_arithmetic(Graph& graph) { return rewrite(graph, simplify); }

}  // namespace nnplay::converter
