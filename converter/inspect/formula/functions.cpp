#include "converter/inspect/formula/functions.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numbers>

#include "converter/base/error.h"
#include "schema/element_type.h"
#include "schema/map_op.h"

namespace nnplay::converter::formula {
namespace {

using Numbers = std::span<const double>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// The position of the first extreme, or of the last. NaN wins.
template <bool kHighest, bool kLast>
double position(Numbers x) {
  size_t best = 0;
  for (size_t i = 1; i < x.size(); ++i) {
    const bool ties = x[i] == x[best] || (std::isnan(x[i]) && std::isnan(x[best]));
    const bool beats = std::isnan(x[i]) || (kHighest ? x[i] > x[best] : x[i] < x[best]);
    if (ties ? kLast : beats) best = i;
  }
  return static_cast<double>(best);
}

double gelu_tanh(double x) {
  return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
}

double truth(bool holds) { return holds ? 1 : 0; }

const std::map<std::string_view, double (*)(Numbers)>& functions() {
  static const std::map<std::string_view, double (*)(Numbers)> table = {
      {"*", [](Numbers x) { return x[0] * x[1]; }},
      {"/", [](Numbers x) { return x[0] / x[1]; }},
      {"^", [](Numbers x) { return std::pow(x[0], x[1]); }},
      {"==", [](Numbers x) { return truth(x[0] == x[1]); }},
      {"!=", [](Numbers x) { return truth(x[0] != x[1]); }},
      {"<", [](Numbers x) { return truth(x[0] < x[1]); }},
      {"<=", [](Numbers x) { return truth(x[0] <= x[1]); }},
      {"abs", [](Numbers x) { return std::abs(x[0]); }},
      {"acos", [](Numbers x) { return std::acos(x[0]); }},
      {"acosh", [](Numbers x) { return std::acosh(x[0]); }},
      {"argmax", position<true, false>},
      {"argmax_last", position<true, true>},
      {"argmin", position<false, false>},
      {"argmin_last", position<false, true>},
      {"asin", [](Numbers x) { return std::asin(x[0]); }},
      {"asinh", [](Numbers x) { return std::asinh(x[0]); }},
      {"atan", [](Numbers x) { return std::atan(x[0]); }},
      {"atanh", [](Numbers x) { return std::atanh(x[0]); }},
      {"ceil", [](Numbers x) { return std::ceil(x[0]); }},
      {"clamp", [](Numbers x) { return std::min(std::max(x[0], x[1]), x[2]); }},
      {"cos", [](Numbers x) { return std::cos(x[0]); }},
      {"cosh", [](Numbers x) { return std::cosh(x[0]); }},
      {"elu", [](Numbers x) { return x[0] < 0 ? x[1] * std::expm1(x[0]) : x[0]; }},
      {"erf", [](Numbers x) { return std::erf(x[0]); }},
      {"exp", [](Numbers x) { return std::exp(x[0]); }},
      {"floor", [](Numbers x) { return std::floor(x[0]); }},
      {"fmod", [](Numbers x) { return std::fmod(x[0], x[1]); }},
      {"gelu", [](Numbers x) { return x[0] * (1 + std::erf(x[0] / std::numbers::sqrt2)) / 2; }},
      {"gelu_tanh", [](Numbers x) { return gelu_tanh(x[0]); }},
      {"leaky_relu", [](Numbers x) { return x[0] < 0 ? x[1] * x[0] : x[0]; }},
      {"log", [](Numbers x) { return std::log(x[0]); }},
      {"max", [](Numbers x) { return x[static_cast<size_t>(position<true, false>(x))]; }},
      {"min", [](Numbers x) { return x[static_cast<size_t>(position<false, false>(x))]; }},
      {"relu", [](Numbers x) { return std::max(x[0], 0.0); }},
      {"round", [](Numbers x) { return std::nearbyint(x[0]); }},
      {"sigmoid", [](Numbers x) { return 1 / (1 + std::exp(-x[0])); }},
      {"sign", [](Numbers x) { return std::abs(x[0]) > 0 ? std::copysign(1.0, x[0]) : x[0]; }},
      {"sin", [](Numbers x) { return std::sin(x[0]); }},
      {"sinh", [](Numbers x) { return std::sinh(x[0]); }},
      {"softplus",
       [](Numbers x) { return std::max(x[0], 0.0) + std::log1p(std::exp(-std::abs(x[0]))); }},
      {"sqrt", [](Numbers x) { return std::sqrt(x[0]); }},
      {"tan", [](Numbers x) { return std::tan(x[0]); }},
      {"tanh", [](Numbers x) { return std::tanh(x[0]); }},
      {"where", [](Numbers x) { return x[0] != 0 ? x[1] : x[2]; }}};
  return table;
}

/// The function that is `op` on the same operands; empty if there is none.
std::string_view namesake(MapOp op) {
  using enum MapOp;
  static const std::map<MapOp, std::string_view> names = {
      {Abs, "abs"},           {Sign, "sign"},       {Floor, "floor"}, {Ceil, "ceil"},
      {Round, "round"},       {Sqrt, "sqrt"},       {Exp, "exp"},     {Log, "log"},
      {Erf, "erf"},           {Sin, "sin"},         {Cos, "cos"},     {Tan, "tan"},
      {Asin, "asin"},         {Acos, "acos"},       {Atan, "atan"},   {Sinh, "sinh"},
      {Cosh, "cosh"},         {Tanh, "tanh"},       {Asinh, "asinh"}, {Acosh, "acosh"},
      {Atanh, "atanh"},       {Sigmoid, "sigmoid"}, {Gelu, "gelu"},   {GeluTanh, "gelu_tanh"},
      {Softplus, "softplus"}, {Rem, "fmod"},        {Pow, "^"},       {PRelu, "leaky_relu"},
      {Equal, "=="},          {NotEqual, "!="},     {Xor, "!="},      {Less, "<"},
      {LessEqual, "<="}};
  const auto found = names.find(op);
  return found == names.end() ? "" : found->second;
}

[[noreturn]] void decline(MapOp op, ElementType type) {
  refuse("{} on {} has no formula in real numbers", schema::EnumNameMapOp(op), name_of(type));
}

Expression unary(Algebra& algebra, MapOp op, Expression x, double alpha, double beta) {
  if (const std::string_view name = namesake(op); !name.empty()) return algebra.call(name, {x});
  switch (op) {
    using enum MapOp;
    case Identity: return x;
    case Neg: return algebra.affine(x, -1);
    case Reciprocal: return algebra.divide(algebra.number(1), x);
    case Affine: return algebra.affine(x, alpha, beta);
    case Dequantize: return algebra.affine(x, alpha, -beta * alpha);
    case Clamp: return clamp(algebra, x, alpha, beta);
    case LeakyRelu: return algebra.call("leaky_relu", {x, algebra.number(alpha)});
    case Elu: return algebra.call("elu", {x, algebra.number(alpha)});
    case HardSigmoid: return clamp(algebra, algebra.affine(x, alpha, beta), 0, 1);
    case HardSwish: return algebra.multiply(x, unary(algebra, HardSigmoid, x, alpha, beta));
    case Silu: return algebra.multiply(x, algebra.call("sigmoid", {algebra.affine(x, alpha)}));
    case Quantize: refuse("quantising to bytes has no formula; inspect the float model");
    default: decline(op, ElementType::F32);
  }
}

/// Rounding to a smaller float is left out, as all rounding of floats is.
Expression cast(Algebra& algebra, Expression x, ElementType from, ElementType to) {
  if (from == to || from == ElementType::Bool || is_float(to)) return x;
  if (to == ElementType::Bool) return algebra.call("!=", {x, algebra.number(0)});
  if (is_integer(from) && size_of(to) > size_of(from) &&
      (is_signed_integer(to) || is_unsigned_integer(from))) {
    return x;
  }
  refuse("a cast from {} to {} has no formula in real numbers", name_of(from), name_of(to));
}

/// Whether `op` means on this type what it means on real numbers. Integers wrap around.
bool is_real(MapOp op, ElementType type) {
  using enum MapOp;
  if (is_bitwise(op)) return type == ElementType::Bool && op <= Xor;
  return is_float(type) || is_comparison(op) || op == Identity || op == Sign || op == Min ||
         op == Max || op == Rem || op == Select;
}

}  // namespace

bool is_function(std::string_view name) { return functions().contains(name); }

double evaluate(std::string_view function, std::span<const double> operands) {
  return functions().at(function)(operands);
}

Expression clamp(Algebra& algebra, Expression x, double low, double high) {
  // ONNX's Clip spells an absent bound as the largest float.
  constexpr double kLargest = std::numeric_limits<float>::max();
  const bool has_low = !(low <= -kLargest);
  const bool has_high = !(high >= kLargest);
  if (has_low && has_high) {
    return algebra.call("clamp", {x, algebra.number(low), algebra.number(high)});
  }
  if (has_low) return extreme(algebra, "max", {x, algebra.number(low)});
  return has_high ? extreme(algebra, "min", {x, algebra.number(high)}) : x;
}

Expression extreme(Algebra& algebra, std::string_view function, const Expressions& operands) {
  if (operands.empty()) return algebra.number(function == "max" ? -kInfinity : kInfinity);
  if (operands.size() == 1) return operands[0];
  if (function == "max" && operands.size() == 2 && algebra.value_of(operands[1]) == 0) {
    return algebra.call("relu", {operands[0]});
  }
  return algebra.call(function, operands);
}

Expression activate(Algebra& algebra, const schema::Activation* activation, Expression x) {
  if (activation == nullptr) return x;
  return unary(algebra, activation->op(), x, activation->alpha(), activation->beta());
}

Expression activate(Algebra& algebra, const schema::GateFunction& function, Expression x) {
  const double alpha = function.alpha();
  const double beta = function.beta();
  const auto as = [&](MapOp op) { return unary(algebra, op, x, alpha, beta); };
  switch (function.op()) {
    using enum schema::GateOp;
    case Sigmoid: return as(MapOp::Sigmoid);
    case Tanh: return as(MapOp::Tanh);
    case Relu: return algebra.call("relu", {x});
    case Affine: return as(MapOp::Affine);
    case LeakyRelu: return as(MapOp::LeakyRelu);
    case ThresholdedRelu:
      return algebra.multiply(algebra.call("<=", {algebra.number(alpha), x}), x);
    case ScaledTanh: return algebra.affine(algebra.call("tanh", {algebra.affine(x, beta)}), alpha);
    case HardSigmoid: return as(MapOp::HardSigmoid);
    case Elu: return as(MapOp::Elu);
    case Softsign: return algebra.divide(x, algebra.affine(as(MapOp::Abs), 1, 1));
    case Softplus: break;
  }
  return as(MapOp::Softplus);
}

Expression compute(Algebra& algebra, const schema::MapInstruction& instruction,
                   const Expressions& operands) {
  const MapOp op = instruction.op();
  const Expression x = operands.at(0);
  if (op == MapOp::Cast) return cast(algebra, x, instruction.type(), instruction.result_type());
  if (!is_real(op, instruction.type())) decline(op, instruction.type());
  if (operands.size() == 1) return unary(algebra, op, x, instruction.alpha(), instruction.beta());
  if (const std::string_view name = namesake(op); !name.empty())
    return algebra.call(name, operands);
  switch (op) {
    using enum MapOp;
    case Add: return algebra.add(x, operands[1]);
    case Sub: return algebra.subtract(x, operands[1]);
    case And:
    case Mul: return algebra.multiply(x, operands[1]);
    case Div: return algebra.divide(x, operands[1]);
    case Min: return extreme(algebra, "min", operands);
    case Or:
    case Max: return extreme(algebra, "max", operands);
    case Select: return algebra.select(x, operands[1], operands.at(2));
    default: decline(op, instruction.type());
  }
}

}  // namespace nnplay::converter::formula
