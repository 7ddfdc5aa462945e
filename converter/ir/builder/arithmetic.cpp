// The builder's element-wise functions, reductions and normalisations.
#include <algorithm>

#include "converter/ir/builder/builder.h"

namespace nnplay::converter {
namespace {

void check_operand_types(MapOp op, const std::vector<Value>& operands) {
  const ElementType type = operands.back().element();
  const bool is_select = op == MapOp::Select;
  if (is_select && operands[0].element() != ElementType::Bool) {
    invalid("a condition must be bool, but is {}", name_of(operands[0].element()));
  }
  if (const ElementType other = operands[is_select ? 1 : 0].element(); other != type) {
    invalid("the operands' types differ: {} and {}", name_of(other), name_of(type));
  }
  if ((is_activation(op) && !is_float(type)) || (is_bitwise(op) && is_float(type))) {
    invalid("{} is not defined on {}", schema::EnumNameMapOp(op), name_of(type));
  }
}

bool finds_position(ReduceOp op) { return op >= ReduceOp::ArgMax; }

}  // namespace

Value elementwise(const Elementwise& function, const std::vector<Value>& operands) {
  if (function.op == MapOp::Identity) return operands[0];
  check_operand_types(function.op, operands);
  Shape shape;
  for (const Value operand : operands) {
    shape = broadcast_shapes(operand.graph(), shape, operand.shape());
  }
  const ElementType type =
      is_comparison(function.op) ? ElementType::Bool : operands.back().element();
  return add_primitive(function, operands, {type, shape});
}

Value cast(Value x, ElementType type) {
  if (x.element() == type) return x;
  // A broadcast scalar stays one, however large it is.
  if (x.made_by<Broadcast>()) return broadcast_to(cast(x.node->input(0), type), x.shape());
  return add_primitive(Elementwise{MapOp::Cast}, {x}, {type, x.shape()});
}

Value negation(Value condition) { return equal(condition, 0.0); }

Value log_one_plus(Value x) {
  // log(u) / (u - 1) changes slowly, so rounding u hardly matters to it.
  const Value u = x + 1.0;
  const Value y = apply(MapOp::Log, u) * (x / (u - 1.0));
  return select(either(equal(u, 1.0), equal(x, highest_like(x))), x, y);
}

Value reduce(ReduceOp op, Value x, const Axes& axes, bool keep_axes) {
  Reduce primitive{op, {}};
  Shape shape = x.shape();
  for (const int64_t axis : axes) primitive.axes.push_back(normalise_axis(axis, x.rank()));
  std::sort(primitive.axes.begin(), primitive.axes.end());
  primitive.axes.erase(std::unique(primitive.axes.begin(), primitive.axes.end()),
                       primitive.axes.end());
  for (const int axis : primitive.axes) shape[axis] = 1;

  Value y = x;
  if (finds_position(op)) {
    y = add_primitive(primitive, {cast(x, lane_of(x.element()))}, {ElementType::I64, shape});
  } else if (shape != x.shape()) {
    const bool of_bytes = size_of(x.element()) == 1 && (op == ReduceOp::Max || op == ReduceOp::Min);
    const ElementType type = !of_bytes                          ? lane_of(x.element())
                             : x.element() == ElementType::Bool ? ElementType::U8
                                                                : x.element();
    y = add_primitive(primitive, {cast(x, type)}, {type, shape});
    // Over no elements the result is the computing type's extreme, which must become x's type's.
    if (type != x.element() && op == ReduceOp::Max) y = max(y, cast(lowest_like(x), type));
    if (type != x.element() && op == ReduceOp::Min) y = min(y, cast(highest_like(x), type));
    y = cast(y, x.element());
  }
  return keep_axes ? y : squeeze(y, {primitive.axes.begin(), primitive.axes.end()});
}

Value prefix(ReduceOp op, Value x, int64_t axis, bool exclusive) {
  const Value rows = move_axis(cast(x, lane_of(x.element())), axis, -1);
  const Value y = add_primitive(Prefix{op, exclusive}, {rows}, rows.type());
  return cast(move_axis(y, -1, axis), x.element());
}

Value softmax(Value x, int64_t axis, bool logarithm) {
  if (x.element() == ElementType::F32) {
    const Value rows = move_axis(x, axis, -1);
    return move_axis(add_primitive(Softmax{logarithm}, {rows}, rows.type()), -1, axis);
  }
  const Value shifted = x - reduce(ReduceOp::Max, x, {axis});
  const Value exponential = apply(MapOp::Exp, shifted);
  if (!logarithm) return exponential / reduce(ReduceOp::Sum, exponential, {axis});
  // The largest elements' ones are summed apart, since they would swallow small terms.
  const Value ones = cast(equal(shifted, 0.0), x.element());
  const Value ties = reduce(ReduceOp::Sum, ones, {axis}) - 1.0;
  return shifted - log_one_plus(reduce(ReduceOp::Sum, exponential - ones, {axis}) + ties);
}

Value norm(Value x, Value scale, Value bias, float epsilon, bool rms) {
  Value y;
  if (x.element() == ElementType::F32) {
    const Dim width = x.extent(-1);
    const auto take_row = [&](Value& value) -> Value {
      const bool is_row = value && value.element() == x.element() && value.rank() >= 1 &&
                          value.rank() <= x.rank() && value.extent(-1) == width &&
                          element_count(value.shape()) == width;
      return is_row ? reshape(std::exchange(value, {}), {width}) : Value{};
    };
    const Value row_scale = take_row(scale);
    const Value row_bias = scale ? Value{} : take_row(bias);
    y = add_primitive(Norm{epsilon, rms}, {x, row_scale, row_bias}, x.type());
  } else {
    const Value centred = rms ? x : x - reduce(ReduceOp::Mean, x, {-1});
    const Value variance = reduce(ReduceOp::Mean, centred * centred, {-1});
    y = centred / apply(MapOp::Sqrt, variance + epsilon);
  }
  if (scale) y = y * scale;
  return bias ? y + bias : y;
}

}  // namespace nnplay::converter
