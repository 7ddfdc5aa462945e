#include "converter/import/ml/scores.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace nnplay::converter {
namespace {

/// By Winitzki's approximation of the inverse of erf, as in ONNX's own reference.
Value probit(Value p) {
  constexpr double kA = 0.147;
  const Value x = p * 2.0 - 1.0;
  const Value logarithm = apply(MapOp::Log, (1.0 - x) * (1.0 + x));
  const Value v = logarithm * 0.5 + 2 / (std::numbers::pi * kA);
  const Value root = apply(MapOp::Sqrt, apply(MapOp::Sqrt, v * v - logarithm * (1 / kA)) - v);
  return select(less(x, 0.0), -root, root) * std::numbers::sqrt2;
}

/// A softmax in which scores of about zero take no part.
Value softmax_of_nonzero(Value scores) {
  constexpr double kAboutZero = 1e-7;
  const Value top = reduce(ReduceOp::Max, scores, {1});
  const Value takes_part = less(kAboutZero, apply(MapOp::Abs, scores));
  const Value powers = apply(MapOp::Exp, scores - top);
  const Value sum =
      reduce(ReduceOp::Sum, select(takes_part, powers, scalar_like(scores, 0.0)), {1});
  return select(takes_part, powers, scores * apply(MapOp::Exp, -top)) / sum;
}

}  // namespace

Value as_rows(Value x) {
  if (x.rank() != 1 && x.rank() != 2) {
    invalid("it takes a row of features or a matrix of rows, but is given {}", to_string(x.type()));
  }
  return x.rank() == 1 ? unsqueeze(x, {0}) : x;
}

Value vector_like(Value like, const std::vector<double>& numbers) {
  return cast(constant(like.graph(), Tensor::of_reals(numbers, ElementType::F64)), like.element());
}

std::vector<double> tensor_numbers(const Call& call, std::string_view name) {
  const std::optional<Tensor> tensor = call.tensor(name);
  if (!tensor || tensor->count() == 0) return {};
  return tensor_of(widened(constant(call.graph(), *tensor)).value)->reals();
}

PostTransform post_transform_of(const Call& call) {
  return static_cast<PostTransform>(
      call.choice("post_transform", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"}));
}

Value transformed(Value scores, PostTransform transform) {
  if (transform == PostTransform::Probit) return probit(scores);
  if (scores.extent(1) == 1) return scores;
  switch (transform) {
    case PostTransform::Softmax: return softmax(scores, 1);
    case PostTransform::Logistic: return apply(MapOp::Sigmoid, scores);
    case PostTransform::SoftmaxZero: return softmax_of_nonzero(scores);
    default: return scores;
  }
}

Value scores_of_both(Value second, PostTransform transform, bool is_probability) {
  const Value opposites = second * vector_like(second, {-1, 1});
  if (transform == PostTransform::Logistic) return apply(MapOp::Sigmoid, opposites);
  if (transform != PostTransform::Probit && !is_probability) return opposites;
  const Value probabilities = opposites + vector_like(second, {1, 0});
  return transform == PostTransform::Probit ? probit(probabilities) : probabilities;
}

Value best_class(Value scores) {
  std::vector<double> for_nan(scores.extent(1).value(), -HUGE_VAL);
  for_nan.at(0) = HUGE_VAL;
  return reduce(ReduceOp::ArgMax,
                select(equal(scores, scores), scores, vector_like(scores, for_nan)), {1}, false);
}

Value class_by(Value condition) { return squeeze(cast(condition, ElementType::I64), {1}); }

ClassLabels::ClassLabels(const Call& call, std::string_view integers)
    : labels_(call.integers(integers)) {
  if (const size_t strings = call.texts("classlabels_strings").size(); strings > 0) {
    labels_.resize(strings);
    std::iota(labels_.begin(), labels_.end(), 0);
  }
  if (labels_.empty()) invalid("it needs {} or classlabels_strings", integers);
}

Value ClassLabels::of(Value classes) const {
  int64_t next = 0;
  if (std::ranges::all_of(labels_, [&](int64_t label) { return label == next++; })) return classes;
  return take(constant(classes.graph(), Tensor::of_integers(labels_)), classes, 0);
}

}  // namespace nnplay::converter
