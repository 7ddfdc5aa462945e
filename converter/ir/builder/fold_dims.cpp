// Evaluates primitives on Dims, which is how Shape, Gather, Concat and Mul become one expression.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "converter/ir/builder/builder.h"
#include "converter/ir/builder/fold_dims.h"

namespace nnplay::converter {
namespace {

bool holds_dims(ElementType type) {
  return type == ElementType::I64 || type == ElementType::I32 || type == ElementType::Bool;
}

/// Division towards zero, and the sign that it needs, for operands of any sign.
Dim sign_of(const Dim& x) { return 1 - 2 * less(x, 0); }
Dim truncated_div(const Dim& x, const Dim& y) {
  if (const std::optional<Dim> quotient = exact_div(x, y)) return *quotient;
  return sign_of(x) * sign_of(y) * floor_div(max(x, -x), max(y, -y));
}

std::optional<Dim> apply_to_dims(MapOp op, const std::vector<Dim>& operands, ElementType result) {
  const Dim& x = operands[0];
  const Dim& y = operands[operands.size() > 1 ? 1 : 0];
  const bool logical = result == ElementType::Bool;
  switch (op) {
    case MapOp::Cast: return logical ? negation(equal(x, 0)) : x;
    case MapOp::Abs: return max(x, -x);
    case MapOp::Neg: return -x;
    case MapOp::Add: return x + y;
    case MapOp::Sub: return x - y;
    case MapOp::Mul: return x * y;
    case MapOp::Div: return truncated_div(x, y);
    case MapOp::Rem: return x - truncated_div(x, y) * y;
    case MapOp::Mod: return floor_mod(x, y);
    case MapOp::Min: return min(x, y);
    case MapOp::Max: return max(x, y);
    case MapOp::Equal: return equal(x, y);
    case MapOp::NotEqual: return negation(equal(x, y));
    case MapOp::Less: return less(x, y);
    case MapOp::LessEqual: return less_equal(x, y);
    case MapOp::Select: return select(x, y, operands[2]);
    case MapOp::And: return logical ? std::optional(both(x, y)) : std::nullopt;
    case MapOp::Or: return logical ? std::optional(either(x, y)) : std::nullopt;
    case MapOp::Xor: return logical ? std::optional(negation(equal(x, y))) : std::nullopt;
    default: return std::nullopt;
  }
}

/// Whether a result is so large that it may well wrap, as a hash of a size does. Dims cannot wrap,
/// and fail the run if they do not fit their type, so such arithmetic is left to the player.
bool may_wrap(MapOp op, const std::vector<Dim>& operands, ElementType result) {
  const bool is_narrow = result == ElementType::I32;
  const auto size = [](const Dim& x) { return std::abs(static_cast<double>(x.typical())); };
  double magnitude = 0;
  if (op == MapOp::Mul) magnitude = size(operands[0]) * size(operands[1]);
  if (is_narrow && op == MapOp::Cast) magnitude = size(operands[0]);
  if (is_narrow && (op == MapOp::Add || op == MapOp::Sub)) {
    magnitude = size(operands[0]) + size(operands[1]);
  }
  const double largest = is_narrow ? INT32_MAX : 0x1p62;
  // Sizes may be this many times their typical values.
  constexpr double kHeadroom = 128;
  return magnitude * (is_static(operands) ? 1 : kHeadroom) > largest;
}

/// Runs an op that only moves the elements of its first `moved` inputs: on their positions in one
/// table, which are constants, so that it need not be written again for Dims.
std::optional<std::vector<Dim>> rearrange(const Op& op, const std::vector<Value>& inputs,
                                          size_t moved, const Shape& shape) {
  Graph scratch(inputs[0].graph().evaluator());
  std::vector<Dim> table;
  std::vector<Value> operands;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::vector<Dim> elements = *known_dims(inputs[i]);
    std::vector<int64_t> numbers(elements.size());
    if (i < moved) {
      std::iota(numbers.begin(), numbers.end(), std::ssize(table));
      table.insert(table.end(), elements.begin(), elements.end());
    } else if (is_static(elements)) {
      numbers = values_of(elements);
    } else {
      return std::nullopt;
    }
    operands.push_back(
        constant(scratch, Tensor::of_integers(numbers).reshaped(values_of(inputs[i].shape()))));
  }
  std::vector<Dim> result;
  const Node& node = scratch.add_node(op, operands, {{ElementType::I64, shape}});
  const Tensor positions = scratch.evaluator()(node)[0];
  for (const int64_t at : positions.integers()) result.push_back(table[at]);
  return result;
}

std::optional<std::vector<Dim>> map_dims(MapOp op, const std::vector<Value>& inputs,
                                         const TensorType& output) {
  std::vector<std::vector<Dim>> stretched;
  stretched.reserve(inputs.size());
  for (const Value input : inputs) {
    stretched.push_back(element_count(input.shape()) == element_count(output.shape)
                            ? *known_dims(input)
                            : *rearrange(Broadcast{}, {input}, 1, output.shape));
  }
  std::vector<Dim> result;
  for (size_t i = 0; i < stretched[0].size(); ++i) {
    std::vector<Dim> operands;
    operands.reserve(stretched.size());
    for (const std::vector<Dim>& elements : stretched) operands.push_back(elements[i]);
    if (op == MapOp::Div || op == MapOp::Rem || op == MapOp::Mod) {
      require(inputs[0].graph(), negation(equal(operands[1], 0)), "an integer is divided by zero");
    }
    if (may_wrap(op, operands, output.element)) return std::nullopt;
    const std::optional<Dim> element = apply_to_dims(op, operands, output.element);
    if (!element) return std::nullopt;
    result.push_back(*element);
  }
  return result;
}

std::optional<std::vector<Dim>> reduce_dims(ReduceOp op, const std::vector<Dim>& elements) {
  if (op != ReduceOp::Sum && op != ReduceOp::Product) return std::nullopt;
  return {{op == ReduceOp::Sum ? std::accumulate(elements.begin(), elements.end(), Dim(0))
                               : element_count(elements)}};
}

bool has_symbols(const Op& op) {
  const auto* slice = op.as<Slice>();
  return op.as<Windows>() || (slice && !is_static({slice->start, slice->step}));
}

}  // namespace

std::optional<std::vector<Dim>> evaluate_dims(const Op& op, const std::vector<Value>& inputs,
                                              const TensorType& output) {
  const Dim count = element_count(output.shape);
  if (!holds_dims(output.element) || !is_static(output.shape) || count.value() > kMostDims ||
      has_symbols(op) ||
      std::none_of(inputs.begin(), inputs.end(), [](Value x) { return x.made_by<Dims>(); }) ||
      std::any_of(inputs.begin(), inputs.end(), [](Value x) { return !x || !known_dims(x); })) {
    return std::nullopt;
  }
  if (op.as<Reshape>()) return known_dims(inputs[0]);
  if (op.as<Concat>()) return rearrange(op, inputs, inputs.size(), output.shape);
  if (op.as<Transpose>() || op.as<Broadcast>() || op.as<Slice>() || op.as<Gather>()) {
    return rearrange(op, inputs, 1, output.shape);
  }
  if (const auto* function = op.as<Elementwise>()) return map_dims(function->op, inputs, output);
  if (const auto* reduce = op.as<Reduce>(); reduce && count == 1) {
    return reduce_dims(reduce->op, *known_dims(inputs[0]));
  }
  return std::nullopt;
}

}  // namespace nnplay::converter
