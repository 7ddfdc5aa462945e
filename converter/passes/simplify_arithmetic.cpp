// Replaces arithmetic with a number by something cheaper that gives the same result. Other types
// than float32 get only the powers of 2, 3 and 0.5.
//
//   x * 1, x / 1, x + 0, x - 0, pow(x, 1)   =>   x
//   pow(x, 2), pow(x, 3), pow(x, 0.5)       =>   x * x, x * x * x, sqrt(x)
//   pow(x, -0.5)                            =>   1 / sqrt(x)
//   max(x, a), min(x, b)                    =>   one Clamp, together with a Clamp before them
//   prelu(x, a)                             =>   LeakyRelu
//
// The number must not make x larger by broadcasting. x + 0 makes 0 of -0, so it stays where the
// model or the caller can tell. A root differs from its power at -0 and at minus infinity, which
// are put right unless x is known to be neither.
#include <algorithm>
#include <cmath>
#include <limits>

#include "converter/passes/rewriting/rewrite.h"
#include "converter/passes/rewriting/sensitivity.h"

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

/// Whether no element of x has a minus sign, bar NaNs. It looks far enough to know a variance.
bool is_unsigned(Value x, int depth = 6) {
  x = under_views(x);
  if (const std::optional<double> number = uniform_value(x)) return !std::signbit(*number);
  const auto all_unsigned = [&] {
    return depth > 0 && std::ranges::all_of(x.node->inputs(), [&](Value input) {
             return is_unsigned(input, depth - 1);
           });
  };
  if (x.made_by<Reduce>() || x.made_by<Pool>()) return all_unsigned();
  const auto* function = x.made_by<Elementwise>();
  if (function == nullptr) return false;
  const auto is_positive = [](Value term) { return uniform_value(term) > 0; };
  const auto is_rectified = [](Value term) {
    const Node* clamp = made_by(under_views(term), MapOp::Clamp);
    return clamp != nullptr && clamp->as<Elementwise>()->alpha >= 0 &&
           clamp->as<Elementwise>()->beta >= 0;
  };
  const std::vector<Value>& operands = x.node->inputs();
  switch (function->op) {
    case MapOp::Abs:
    case MapOp::Exp:
    case MapOp::Sigmoid:
    case MapOp::Softplus: return true;
    case MapOp::Clamp: return function->alpha > 0 && function->beta > 0;
    case MapOp::Mul: return operands[0] == operands[1] || all_unsigned();
    case MapOp::Div: return all_unsigned();
    case MapOp::Add:
      return all_unsigned() || (std::ranges::any_of(operands, is_positive) &&
                                std::ranges::any_of(operands, is_rectified));
    default: return false;
  }
}

/// pow(x, 0.5)
Value half_power(Value x) {
  const Value root = apply(MapOp::Sqrt, x);
  if (is_unsigned(x)) return root;
  return select(equal(x, -kInfinity), highest_like(x), apply(MapOp::Abs, root));
}

Value with_number(MapOp op, Value x, float number, bool keeps_sign_of_zero) {
  switch (op) {
    case MapOp::Add:
    case MapOp::Sub: {
      const bool adds_minus_zero = std::signbit(number) == (op == MapOp::Add);
      return number == 0 && (adds_minus_zero || !keeps_sign_of_zero) ? x : Value{};
    }
    case MapOp::Mul:
    case MapOp::Div: return number == 1 ? x : Value{};
    case MapOp::Max: return clamped(x, number, kInfinity);
    case MapOp::Min: return clamped(x, -kInfinity, number);
    case MapOp::PRelu: return apply(MapOp::LeakyRelu, x, number);
    case MapOp::Pow:
      if (number == 1) return x;
      if (number == 2) return x * x;
      if (number == 3) return x * x * x;
      if (number == -0.5F) return apply(MapOp::Reciprocal, half_power(x));
      return number == 0.5F ? half_power(x) : Value{};
    default: return {};
  }
}

Value simplify(Node& node, const Sensitivity& sensitivity) {
  const auto* function = node.as<Elementwise>();
  if (function == nullptr || node.inputs().size() != 2) return {};
  const MapOp op = function->op;
  if (const Value x = node.input(0); x.element() != ElementType::F32) {
    const std::optional<double> power = number_beside(node.input(1), x);
    return op == MapOp::Pow && (power == 2 || power == 3 || (power == 0.5 && is_float(x.element())))
               ? with_number(op, x, static_cast<float>(*power), true)
               : Value{};
  }
  const bool commutes =
      op == MapOp::Add || op == MapOp::Mul || op == MapOp::Max || op == MapOp::Min;
  for (int side = 0; side < (commutes ? 2 : 1); ++side) {
    const Value x = node.input(side);
    const std::optional<double> number = number_beside(node.input(1 - side), x);
    if (!number || std::isnan(*number)) continue;
    return with_number(op, x, static_cast<float>(*number),
                       sensitivity.tells(node.output(), kNearZero | kReturned));
  }
  return {};
}

}  // namespace

int64_t simplify_arithmetic(Graph& graph, const Sensitivity& sensitivity) {
  return rewrite(graph, [&](Node& node) { return simplify(node, sensitivity); });
}

}  // namespace nnplay::converter
