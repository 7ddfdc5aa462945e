// Recognises activations that an exporter has spelled out, so that a layer can apply them.
//
//   x * sigmoid(a x)                                     =>   Silu
//   x * hard_sigmoid(x),  x * clamp(a x + b, 0, h) / h   =>   HardSwish
//   clamp(a x + b, 0, h) / h                             =>   HardSigmoid
//   x * (1 + erf(x / sqrt 2)) / 2                        =>   Gelu
//   x * (1 + tanh(c (x + 0.044715 x^3))) / 2             =>   GeluTanh
//
// The products and sums may be grouped in any way: each side is reduced to a polynomial, whose
// coefficients must then be the right ones. All the numbers must be scalars, and x float32.
// The numbers are of ordinary sizes, and no two terms of one degree are added, as they might
// cancel.
//
// A spelling is exact at some points where the function is not: a hard one multiplies by a rounded
// 1 / h, and Gelu has a tail where 1 + erf is zero. So it stays where the model can tell, and where
// a x would have to cancel a large b.
#include <array>
#include <cmath>
#include <numbers>
#include <utility>

#include "converter/passes/rewriting/rewrite.h"
#include "converter/passes/rewriting/sensitivity.h"

namespace nnplay::converter {
namespace {

/// No spelling nests deeper than this.
constexpr int kDeepest = 6;
/// Exporters write the constants with six digits or more.
constexpr double kTolerance = 1e-5;

bool near(double value, double expected) {
  return std::abs(value - expected) <= kTolerance * std::abs(expected);
}

/// A few factors within this of 1 overflow no sooner apart than together.
constexpr double kLargestCoefficient = 0x1p16;

std::optional<double> coefficient_beside(Value value, Value other) {
  const std::optional<double> number = number_beside(value, other);
  const double size = std::abs(number.value_or(0));
  return size >= 1 / kLargestCoefficient && size <= kLargestCoefficient ? number : std::nullopt;
}

/// The coefficients of 1, x, x^2 and x^3.
using Cubic = std::array<double, 4>;

std::optional<Cubic> product_of(const Cubic& p, const Cubic& q) {
  Cubic product{};
  for (size_t i = 0; i < p.size(); ++i) {
    for (size_t j = 0; j < q.size(); ++j) {
      if (p[i] == 0 || q[j] == 0) continue;
      if (i + j >= product.size()) return std::nullopt;
      product[i + j] += p[i] * q[j];
    }
  }
  return product;
}

std::optional<Cubic> cubic_in(Value x, Value value, int depth = kDeepest) {
  if (value == x) return Cubic{0, 1};
  if (const std::optional<double> number = coefficient_beside(value, x)) return Cubic{*number};
  const auto* function = value.made_by<Elementwise>();
  if (depth == 0 || function == nullptr || function->op < MapOp::Add || function->op > MapOp::Div) {
    return std::nullopt;
  }
  std::optional<Cubic> p = cubic_in(x, value.node->input(0), depth - 1);
  const std::optional<Cubic> q = p ? cubic_in(x, value.node->input(1), depth - 1) : std::nullopt;
  if (!q) return std::nullopt;
  if (function->op == MapOp::Mul) return product_of(*p, *q);
  if (function->op == MapOp::Div) {
    return *q == Cubic{(*q)[0]} ? product_of(*p, {1 / (*q)[0]}) : std::nullopt;
  }
  for (size_t i = 0; i < p->size(); ++i) {
    if ((*p)[i] != 0 && (*q)[i] != 0) return std::nullopt;
    (*p)[i] += function->op == MapOp::Add ? (*q)[i] : -(*q)[i];
  }
  return p;
}

bool is_linear(const Cubic& p) { return p[2] == 0 && p[3] == 0; }

/// What is left of `value` without the numbers that are added to it or multiply it.
Value stripped(Value value) {
  for (int depth = 0; depth < kDeepest; ++depth) {
    const auto* function = value.made_by<Elementwise>();
    if (function == nullptr || function->op < MapOp::Add || function->op > MapOp::Div) break;
    const Value x = value.node->input(0);
    const Value y = value.node->input(1);
    if (!number_beside(y, x) && !number_beside(x, y)) break;
    value = number_beside(y, x) ? x : y;
  }
  return value;
}

/// A product, as a number times its other factors.
struct Product {
  double coefficient = 1;
  std::vector<Value> factors;

  /// Takes `value` apart, but not `whole`.
  void multiply(Value value, Value whole, int depth) {
    const Node* times = made_by(value, MapOp::Mul);
    const Node* over = made_by(value, MapOp::Div);
    if (value == whole || depth == 0 || (!times && !over)) return factors.push_back(value);
    const Value x = value.node->input(0);
    const Value y = value.node->input(1);
    if (const std::optional<double> number = coefficient_beside(y, x)) {
      coefficient *= times ? *number : 1 / *number;
      return multiply(x, whole, depth - 1);
    }
    if (over) return factors.push_back(value);
    if (const std::optional<double> number = coefficient_beside(x, y)) {
      coefficient *= *number;
    } else {
      multiply(x, whole, depth - 1);
    }
    multiply(y, whole, depth - 1);
  }
};

/// The activation that is `scale * x * gate`.
std::optional<Elementwise> gated(Value x, Value gate, double scale) {
  const Value core = stripped(gate);
  const auto* function = core.made_by<Elementwise>();
  if (function == nullptr || !is_activation(function->op)) return std::nullopt;
  const std::optional<Cubic> outer = cubic_in(core, gate);
  const std::optional<Cubic> inner = cubic_in(x, core.node->input(0));
  if (!outer || !inner || !is_linear(*outer)) return std::nullopt;
  const double offset = (*outer)[0] * scale;
  const double gain = (*outer)[1] * scale;
  const auto [constant, slope, square, cube] = *inner;
  const bool is_half_of_one_plus = near(offset, 0.5) && near(gain, 0.5) && constant == 0;
  const auto with = [](MapOp op, double alpha, double beta) {
    return std::optional(Elementwise{op, static_cast<float>(alpha), static_cast<float>(beta)});
  };

  const double root = std::sqrt(2 / std::numbers::pi);
  if (function->op == MapOp::Tanh && is_half_of_one_plus && near(slope, root) && square == 0 &&
      near(cube, 0.044715 * root)) {
    return with(MapOp::GeluTanh, 0, 0);
  }
  if (!is_linear(*inner)) return std::nullopt;
  if (function->op == MapOp::Erf && is_half_of_one_plus && near(slope, std::sqrt(0.5))) {
    return with(MapOp::Gelu, 0, 0);
  }
  if (offset != 0) return std::nullopt;
  const double alpha = function->alpha;
  const double beta = function->beta;
  if (function->op == MapOp::Sigmoid && near(gain, 1) && constant == 0) {
    return with(MapOp::Silu, slope, 0);
  }
  if (function->op == MapOp::HardSigmoid && near(gain, 1)) {
    return with(MapOp::HardSwish, alpha * slope, alpha * constant + beta);
  }
  if (function->op == MapOp::Clamp && alpha == 0 && beta > 0 && near(gain * beta, 1)) {
    return with(MapOp::HardSwish, slope / beta, constant / beta);
  }
  return std::nullopt;
}

/// The values that the gate in a product may be a function of: the factors at every depth.
void collect_candidates(Value value, int depth, std::vector<Value>& candidates) {
  if (depth == 0 || (!made_by(value, MapOp::Mul) && !made_by(value, MapOp::Div))) return;
  for (const Value input : value.node->inputs()) {
    // x is used by the product and by its gate.
    if (input.uses().size() > 1 && !is_constant(input)) candidates.push_back(input);
    collect_candidates(input, depth - 1, candidates);
  }
}

std::optional<std::pair<Elementwise, Value>> hard_sigmoid_in(Value y) {
  Product product;
  product.multiply(y, {}, 1);
  const Node* clamp = made_by(product.factors[0], MapOp::Clamp);
  if (product.factors.size() != 1 || clamp == nullptr) return {};
  const double high = clamp->as<Elementwise>()->beta;
  const Value x = stripped(clamp->input(0));
  const std::optional<Cubic> inner = cubic_in(x, clamp->input(0));
  if (clamp->as<Elementwise>()->alpha != 0 || high <= 0 || !near(product.coefficient * high, 1) ||
      !inner || x.type() != y.type()) {
    return {};
  }
  return {{{MapOp::HardSigmoid, static_cast<float>((*inner)[1] / high),
            static_cast<float>((*inner)[0] / high)},
           x}};
}

/// Only the hard functions have an offset.
bool has_small_offset(const Elementwise& function) { return std::abs(function.beta) <= 1; }

Value as_activation(Node& node, const Sensitivity& sensitivity) {
  const Value y = node.output();
  if (y.element() != ElementType::F32 || (!made_by(y, MapOp::Mul) && !made_by(y, MapOp::Div))) {
    return {};
  }
  if (sensitivity.tells(y, kLastBit | kNearZero)) return {};
  constexpr int kDeepestProduct = 3;
  std::vector<Value> candidates;
  collect_candidates(y, kDeepestProduct, candidates);
  for (const Value x : candidates) {
    Product product;
    product.multiply(y, x, kDeepestProduct);
    const std::vector<Value>& factors = product.factors;
    if (x.type() != y.type() || factors.size() != 2 || (factors[0] != x && factors[1] != x))
      continue;
    const auto activation = gated(x, factors[factors[0] == x ? 1 : 0], product.coefficient);
    if (activation && has_small_offset(*activation)) return elementwise(*activation, {x});
  }
  const auto ramp = hard_sigmoid_in(y);
  if (!ramp || !has_small_offset(ramp->first)) return {};
  return elementwise(ramp->first, {ramp->second});
}

}  // namespace

int64_t recognise_activations(Graph& graph, const Sensitivity& sensitivity) {
  return rewrite(graph, [&](Node& node) { return as_activation(node, sensitivity); });
}

}  // namespace nnplay::converter
