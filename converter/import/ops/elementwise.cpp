// Operators that work on each element alone: arithmetic, logic, activations and casts.
#include <cmath>
#include <limits>

#include "converter/import/expansion/call.h"
#include "converter/import/expansion/halves.h"
#include "converter/import/onnx/model.h"

namespace nnplay::converter {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// The second input. Until opset 7, `axis` said where its axes begin among the first's.
Value aligned_second(const Call& call) {
  const Value y = call.input(1);
  call.ignore({"broadcast"});
  if (call.opset() >= 7 || !call.has("axis")) return y;
  const int rank = call.input(0).rank();
  const int trailing = rank - normalise_axis(call.integer("axis"), rank) - y.rank();
  return reshape(y, joined(y.shape(), Shape(std::max(trailing, 0), 1)));
}

template <MapOp kOp>
Results unary(const Call& call) {
  return {apply(kOp, call.input(0))};
}

template <MapOp kOp>
Results binary(const Call& call) {
  return {apply(kOp, call.input(0), aligned_second(call))};
}

template <MapOp kOp>
Results swapped(const Call& call) {
  return {apply(kOp, aligned_second(call), call.input(0))};
}

template <MapOp kOp>
Results variadic(const Call& call) {
  Value y = call.input(0);
  for (int i = 1; i < call.input_count(); ++i) y = apply(kOp, y, call.input(i));
  return {y};
}

Results mean(const Call& call) {
  return {variadic<MapOp::Add>(call)[0].value / call.input_count()};
}

/// Computes a floating-point function on integers too, by way of double.
template <class Function>
Value on_reals(Value x, const Function& function) {
  return cast(function(is_float(x.element()) ? x : cast(x, ElementType::F64)), x.element());
}

Results erf(const Call& call) {
  return {on_reals(call.input(0), [](Value x) { return apply(MapOp::Erf, x); })};
}

Results pow(const Call& call) {
  const Value x = call.input(0);
  const Value y = aligned_second(call);
  if (is_integer(x.element()) && is_integer(y.element())) {
    return {apply(MapOp::Pow, x, cast(y, x.element()))};
  }
  const Value power =
      on_reals(x, [&](Value base) { return apply(MapOp::Pow, base, cast(y, base.element())); });
  constexpr double kExactInFloat32 = 1 << 24;
  if (!is_integer(y.element()) || size_of(y.element()) < sizeof(int32_t) ||
      std::abs(uniform_value(y).value_or(kInfinity)) <= kExactInFloat32) {
    return {power};
  }
  // As a float, a large odd exponent is even. The reciprocal tells -0 from 0.
  const Value zero = scalar_like(x, 0.0);
  const Value is_odd = cast(apply(MapOp::Rem, y, scalar_like(y, 2.0)), ElementType::Bool);
  const Value is_negative = apply(MapOp::Less, x + apply(MapOp::Reciprocal, x), zero);
  return {select(is_odd, select(is_negative, apply(MapOp::Neg, apply(MapOp::Abs, power)), power),
                 power)};
}

Results mod(const Call& call) {
  return {apply(call.flag("fmod") ? MapOp::Rem : MapOp::Mod, call.input(0), call.input(1))};
}

Results bit_shift(const Call& call) {
  const bool left = call.choice("direction", {"LEFT", "RIGHT"}) == 0;
  return {apply(left ? MapOp::ShiftLeft : MapOp::ShiftRight, call.input(0), call.input(1))};
}

Results bitwise_not(const Call& call) {
  return {apply(MapOp::Xor, call.input(0), scalar_like(call.input(0), Dim(-1)))};
}

Results logical_not(const Call& call) { return {negation(call.input(0))}; }
Results is_nan(const Call& call) { return {not_equal(call.input(0), call.input(0))}; }

Results is_inf(const Call& call) {
  const Value x = call.input(0);
  // Nothing equals NaN.
  const double none = std::numeric_limits<double>::quiet_NaN();
  return {either(equal(x, call.flag("detect_positive", true) ? kInfinity : none),
                 equal(x, call.flag("detect_negative", true) ? -kInfinity : none))};
}

Results where(const Call& call) { return {select(call.input(0), call.input(1), call.input(2))}; }

Results clip(const Call& call) {
  Value x = call.input(0);
  if (call.opset() < 11) {
    const float largest = call.opset() < 6 ? kInfinity : std::numeric_limits<float>::max();
    return {apply(MapOp::Clamp, x, call.real("min", -largest), call.real("max", largest))};
  }
  if (const Value low = call.nonempty_input(1)) x = max(x, reshape(low, {}));
  if (const Value high = call.nonempty_input(2)) x = min(x, reshape(high, {}));
  return {x};
}

Results relu(const Call& call) {
  const Value x = call.input(0);
  return {is_float(x.element()) ? apply(MapOp::Clamp, x, 0, kInfinity) : max(x, 0.0)};
}

Results leaky_relu(const Call& call) {
  return {apply(MapOp::LeakyRelu, call.input(0), call.real("alpha", 0.01F))};
}

Results prelu(const Call& call) {
  const Value x = call.input(0);
  Value slope = call.input(1);
  if (call.opset() < 7 && slope.rank() == 1) slope = per_channel(slope, x.rank());
  return {apply(MapOp::PRelu, x, slope)};
}

Results thresholded_relu(const Call& call) {
  const Value x = call.input(0);
  return {select(less(call.real("alpha", 1), x), x, scalar_like(x, 0.0))};
}

Results elu(const Call& call) { return {apply(MapOp::Elu, call.input(0), call.real("alpha", 1))}; }

Results selu(const Call& call) {
  const bool is_rounded = call.opset() < 6;
  const float alpha = call.real("alpha", is_rounded ? 1.6732F : 1.67326319217681884765625F);
  const float gamma = call.real("gamma", is_rounded ? 1.0507F : 1.05070102214813232421875F);
  return {apply(MapOp::Elu, call.input(0), alpha) * gamma};
}

Results celu(const Call& call) {
  const Value x = call.input(0);
  const float alpha = call.real("alpha", 1);
  if (alpha == 1) return {apply(MapOp::Elu, x, 1)};
  if (alpha > 0) return {select(less(0.0, x), x, apply(MapOp::Elu, x / alpha, 1) * alpha)};
  return {max(x, 0.0) + min(alpha * (apply(MapOp::Exp, x / alpha) - 1.0), 0.0)};
}

Results hard_sigmoid(const Call& call) {
  return {
      apply(MapOp::HardSigmoid, call.input(0), call.real("alpha", 0.2F), call.real("beta", 0.5F))};
}

Results hard_swish(const Call& call) {
  const Value x = call.input(0);
  // A sixth is not a float, which double would show.
  if (x.element() == ElementType::F64) return {x * apply(MapOp::Clamp, x / 6.0 + 0.5, 0, 1)};
  return {apply(MapOp::HardSwish, x, 1.0F / 6, 0.5F)};
}

Results swish(const Call& call) {
  return {apply(MapOp::Silu, call.input(0), call.real("alpha", 1))};
}

Results gelu(const Call& call) {
  const bool exact = call.choice("approximate", {"none", "tanh"}) == 0;
  return {apply(exact ? MapOp::Gelu : MapOp::GeluTanh, call.input(0))};
}

/// An activation of the first input, times the second, which does not broadcast.
template <Results (*kActivation)(const Call&)>
Results gated_unit(const Call& call) {
  const Value gate = call.input(0);
  const Value linear = call.input(1);
  if (gate.rank() != linear.rank()) {
    invalid("the shapes {} and {} differ", to_string(gate.shape()), to_string(linear.shape()));
  }
  for (int axis = 0; axis < gate.rank(); ++axis) {
    require_equal(call.graph(), gate.extent(axis), linear.extent(axis), "inputs' extents");
  }
  return {kActivation(call)[0].value * linear};
}

Results log1p_op(const Call& call) { return {log_one_plus(call.input(0))}; }

/// Elu is this function below 0. Above, exp(x) - 1 = (1 - exp(-x)) exp(x).
Results expm1_op(const Call& call) {
  const Value x = call.input(0);
  const Value below = apply(MapOp::Elu, -apply(MapOp::Abs, x), 1);
  return {select(less(0.0, x), -below * apply(MapOp::Exp, x), select(less(x, 0.0), below, x))};
}

Results mish(const Call& call) {
  return {call.input(0) * apply(MapOp::Tanh, apply(MapOp::Softplus, call.input(0)))};
}

Results softsign(const Call& call) {
  return {call.input(0) / (apply(MapOp::Abs, call.input(0)) + 1.0)};
}

Results shrink(const Call& call) {
  const float bias = call.real("bias", 0);
  const float lambda = call.real("lambd", 0.5F);
  return {on_reals(call.input(0), [&](Value x) {
    return select(less(x, -lambda), x + bias,
                  select(less(lambda, x), x - bias, scalar_like(x, 0.0)));
  })};
}

Results cast_to(const Call& call, ElementType type) {
  call.ignore({"saturate", "round_mode"});  // of floats of 8 bits, which are refused
  if (call.operand(0).declared == type) return {call.operand(0)};
  const bool is_real = is_float(call.input(0).element());
  const Operand y = converted(as_declared(call.operand(0)), type);
  const bool holds_categories = type == ElementType::I32 || type == ElementType::I64;
  if (!is_real || !holds_categories || !call.model_encodes_categories()) return {y};
  // A NaN is a missing value there, and must not become the category 0. Exporters count on what
  // x86 makes of it.
  const Value x = call.input(0);
  return {select(equal(x, x), y.value, lowest_like(y.value))};
}

Results cast_op(const Call& call) {
  // Until opset 6 the type was given by its name.
  const bool is_named = call.opset() < 6;
  return cast_to(
      call, is_named ? element_type_of(onnx_type_named(call.text("to"))) : call.element_type("to"));
}

Results cast_like(const Call& call) {
  call.input(1);
  return cast_to(call, call.operand(1).declared);
}

Results identity(const Call& call) { return {call.operand(0)}; }

Results dropout(const Call& call) {
  const Value x = call.input(0);
  call.ignore({"is_test", "ratio", "seed"});
  const Value ratio = call.optional_input(1);
  if (const Value training = call.optional_input(2)) {
    const Value drops = ratio ? both(training, not_equal(ratio, 0.0)) : training;
    if (uniform_value(drops).value_or(0) != 0) {
      refuse("training is not supported; export the model in evaluation mode");
    }
    require(call.graph(), negation(read_dims(drops, {.min = 0, .max = 1}).at(0)),
            "training mode is not supported; pass false, or a ratio of 0");
  }
  const Value kept = broadcast_to(scalar_like(x, 1.0), x.shape());
  return {x, call.opset() < 10 ? kept : cast(kept, ElementType::Bool)};
}

constexpr Operator kElementwiseRows[] = {
    {"Abs", unary<MapOp::Abs>},
    {"Acos", unary<MapOp::Acos>},
    {"Acosh", unary<MapOp::Acosh>},
    {"Add", binary<MapOp::Add>},
    {"And", binary<MapOp::And>},
    {"Asin", unary<MapOp::Asin>},
    {"Asinh", unary<MapOp::Asinh>},
    {"Atan", unary<MapOp::Atan>},
    {"Atanh", unary<MapOp::Atanh>},
    {"BitShift", bit_shift},
    {"BitwiseAnd", binary<MapOp::And>},
    {"BitwiseNot", bitwise_not},
    {"BitwiseOr", binary<MapOp::Or>},
    {"BitwiseXor", binary<MapOp::Xor>},
    {"Cast", cast_op},
    {"CastLike", cast_like},
    {"Ceil", unary<MapOp::Ceil>},
    {"Celu", celu},
    {"Clip", clip},
    {"Cos", unary<MapOp::Cos>},
    {"Cosh", unary<MapOp::Cosh>},
    {"Div", binary<MapOp::Div>, "An integer divided by zero fails the run."},
    {"Dropout", dropout, "Inference only."},
    {"Elu", elu},
    {"Equal", binary<MapOp::Equal>},
    {"Erf", erf},
    {"Exp", unary<MapOp::Exp>},
    {"Expm1", expm1_op},
    {"Floor", unary<MapOp::Floor>},
    {"GeGLU", gated_unit<gelu>},
    {"Gelu", gelu},
    {"Greater", swapped<MapOp::Less>},
    {"GreaterOrEqual", swapped<MapOp::LessEqual>},
    {"HardSigmoid", hard_sigmoid},
    {"HardSwish", hard_swish},
    {"Identity", identity},
    {"IsInf", is_inf},
    {"IsNaN", is_nan},
    {"LeakyRelu", leaky_relu},
    {"Less", binary<MapOp::Less>},
    {"LessOrEqual", binary<MapOp::LessEqual>},
    {"Log", unary<MapOp::Log>},
    {"Log1p", log1p_op},
    {"Max", variadic<MapOp::Max>},
    {"Mean", mean},
    {"Min", variadic<MapOp::Min>},
    {"Mish", mish},
    {"Mod", mod},
    {"Mul", binary<MapOp::Mul>},
    {"Neg", unary<MapOp::Neg>},
    {"Not", logical_not},
    {"Or", binary<MapOp::Or>},
    {"Pow", pow},
    {"PRelu", prelu},
    {"Reciprocal", unary<MapOp::Reciprocal>},
    {"Relu", relu},
    {"Round", unary<MapOp::Round>},
    {"Selu", selu},
    {"Shrink", shrink},
    {"Sigmoid", unary<MapOp::Sigmoid>},
    {"Sign", unary<MapOp::Sign>},
    {"Sin", unary<MapOp::Sin>},
    {"Sinh", unary<MapOp::Sinh>},
    {"Softplus", unary<MapOp::Softplus>},
    {"Softsign", softsign},
    {"Sqrt", unary<MapOp::Sqrt>},
    {"Sub", binary<MapOp::Sub>},
    {"Sum", variadic<MapOp::Add>},
    {"SwiGLU", gated_unit<swish>},
    {"Swish", swish},
    {"Tan", unary<MapOp::Tan>},
    {"Tanh", unary<MapOp::Tanh>},
    {"ThresholdedRelu", thresholded_relu},
    {"Where", where},
    {"Xor", binary<MapOp::Xor>},
};

}  // namespace

extern const Family kElementwiseOperators = {"Element-wise", kElementwiseRows};

}  // namespace nnplay::converter
