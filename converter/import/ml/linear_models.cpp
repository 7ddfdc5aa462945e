// The linear models and support vector machines of ai.onnx.ml.
#include <algorithm>
#include <cfloat>

#include "converter/base/budget.h"
#include "converter/import/expansion/subgraphs.h"
#include "converter/import/ml/scores.h"

namespace nnplay::converter {
namespace {

using enum ElementType;

Value float_rows(const Call& call) { return as_rows(cast(call.input(0), F32)); }

/// An attribute that lists a matrix row by row.
Value matrix_attribute(const Call& call, std::string_view name, int64_t rows) {
  const std::vector<double> numbers = call.reals(name);
  if (numbers.empty() || rows < 1 || std::ssize(numbers) % rows != 0) {
    invalid("its {} {} do not make {} rows", numbers.size(), name, rows);
  }
  return reshape(constant(call.graph(), Tensor::of_reals(numbers)),
                 {rows, std::ssize(numbers) / rows});
}

/// The products of each row of x with each of `vectors`.
Value dot_products(Value x, Value vectors) { return matmul(x, transpose(vectors, {1, 0})); }

Value linear_scores(const Call& call, int64_t columns) {
  const Value y = dot_products(float_rows(call), matrix_attribute(call, "coefficients", columns));
  const std::vector<double> intercepts = call.reals("intercepts");
  if (intercepts.empty()) return y;
  if (std::ssize(intercepts) != columns) invalid("it needs {} intercepts", columns);
  return y + vector_like(y, intercepts);
}

Results linear_regressor(const Call& call) {
  return {transformed(linear_scores(call, call.integer("targets", 1)), post_transform_of(call))};
}

Results linear_classifier(const Call& call) {
  call.ignore({"multi_class"});  // post_transform says all that it does
  const ClassLabels labels(call, "classlabels_ints");
  const PostTransform transform = post_transform_of(call);
  if (labels.count() == 2 && call.reals("intercepts").size() == 1) {
    const Value score = linear_scores(call, 1);
    return {labels.of(class_by(less(0.0, score))), scores_of_both(score, transform, true)};
  }
  const Value scores = linear_scores(call, labels.count());
  return {labels.of(best_class(scores)), transformed(scores, transform)};
}

// ---- Support vector machines ----

/// |x - v|^2 for each row of x and each of `vectors`. It is x x - 2 x v + v v, so that it takes no
/// room for each feature, and in float64, where those terms do not cancel.
Value squared_distances(Value x, Value vectors) {
  // An infinite feature is far from everything, and must make no NaN.
  x = cast(apply(MapOp::Clamp, x, -FLT_MAX, FLT_MAX), F64);
  vectors = cast(vectors, F64);
  const Value squares =
      reduce(ReduceOp::Sum, x * x, {1}) + reduce(ReduceOp::Sum, vectors * vectors, {1}, false);
  return cast(max(squares - dot_products(x, vectors) * 2.0, 0.0), F32);
}

/// The kernel of each row with each of the `count` support vectors.
Value support_kernels(const Call& call, int64_t count) {
  const Value x = float_rows(call);
  const Value vectors = matrix_attribute(call, "support_vectors", count);
  std::vector<double> parameters = call.reals("kernel_params");
  if (parameters.empty()) parameters.resize(3);
  const double gamma = parameters.at(0);
  const double offset = parameters.at(1);
  const double degree = parameters.at(2);
  enum { kLinear, kPolynomial, kRadial, kSigmoid };
  const int kind = call.choice("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"});
  if (kind == kRadial) return apply(MapOp::Exp, squared_distances(x, vectors) * -gamma);
  if (kind == kLinear) return dot_products(x, vectors);
  const Value y = dot_products(x, vectors) * gamma + offset;
  return kind == kSigmoid ? apply(MapOp::Tanh, y) : apply(MapOp::Pow, y, scalar_like(y, degree));
}

/// The scores of a machine that has no support vectors, whose coefficients weigh the features.
Value scores_without_vectors(const Call& call, int64_t columns) {
  call.ignore({"kernel_type", "kernel_params", "support_vectors"});
  return dot_products(float_rows(call), matrix_attribute(call, "coefficients", columns)) +
         call.reals("rho").at(0);
}

Results svm_regressor(const Call& call) {
  post_transform_of(call);  // ONNX Runtime applies none
  const int64_t count = call.integer("n_supports", 0);
  const Value y = count == 0 ? scores_without_vectors(call, 1)
                             : dot_products(support_kernels(call, count),
                                            matrix_attribute(call, "coefficients", 1)) +
                                   call.reals("rho").at(0);
  if (!call.flag("one_class")) return {y};
  return {select(less(0.0, y), scalar_like(y, 1.0), scalar_like(y, -1.0))};
}

/// Calls `visit(pair, i, j)` for the pairs of classes i < j, in the order of their scores.
template <class Visit>
void for_each_pair(int64_t classes, const Visit& visit) {
  for (int64_t i = 0, pair = 0; i < classes; ++i) {
    for (int64_t j = i + 1; j < classes; ++j) visit(pair++, i, j);
  }
}

/// A score for each pair of classes, which is positive if the first wins.
Value pair_scores(const Call& call, const std::vector<int64_t>& vectors_per_class) {
  const int64_t classes = std::ssize(vectors_per_class);
  const std::vector<double> coefficients = call.reals("coefficients");
  const std::vector<double> rho = call.reals("rho");
  std::vector<int64_t> starts = {0};
  for (const int64_t count : vectors_per_class) {
    if (count < 0 || count > std::ssize(coefficients))
      invalid("vectors_per_class cannot be {}", count);
    starts.push_back(starts.back() + count);
  }
  const int64_t vectors = starts.back();
  const int64_t pairs = classes * (classes - 1) / 2;
  if (std::ssize(rho) != pairs ||
      std::ssize(coefficients) != checked_count({classes - 1, vectors})) {
    invalid("its rho or coefficients do not fit {} classes and {} vectors", classes, vectors);
  }
  // A vector has a coefficient against each class but its own.
  check_constant_size(pairs * vectors, sizeof(float), std::ssize(coefficients));
  std::vector<double> weights(pairs * vectors);
  for_each_pair(classes, [&](int64_t pair, int64_t i, int64_t j) {
    for (const auto& [own, row] : {std::pair(i, j - 1), std::pair(j, i)}) {
      std::copy_n(coefficients.begin() + row * vectors + starts[own], vectors_per_class[own],
                  weights.begin() + pair * vectors + starts[own]);
    }
  });
  const Value kernels = support_kernels(call, vectors);
  return dot_products(kernels, reshape(vector_like(kernels, weights), {pairs, vectors})) +
         vector_like(kernels, rho);
}

/// From what the first class of each pair gets [n, pairs], and 1 minus that for the second: what
/// class i gets against class j, as [i, j, n]. It gets 0 against itself.
Value against_each_other(Value of_first, int64_t classes) {
  const int64_t pairs = of_first.extent(1).value();
  std::vector<int64_t> places(classes * classes, 2 * pairs);
  for_each_pair(classes, [&](int64_t pair, int64_t i, int64_t j) {
    places[i * classes + j] = pair;
    places[j * classes + i] = pairs + pair;
  });
  const Value rows = transpose(of_first, {1, 0});
  const Value all = pad(concat({rows, 1.0 - rows}, 0), 0, 0, 1, scalar_like(rows, 0.0));
  return take(all, constant(all.graph(), Tensor::of_integers(places).reshaped({classes, classes})),
              0);
}

/// One round of minimising p Q p over the probabilities p [classes, n], a class at a time. The
/// tolerance is loose, so each row must stop in the round in which libsvm's would.
Iteration refine_probabilities(Value before, Value q) {
  const int64_t classes = before.extent(0).value();
  const double tolerance = 0.005 / static_cast<double>(classes);
  Value p = before;
  Value qp = reduce(ReduceOp::Sum, q * p, {1}, false);
  const auto pqp = [&] { return reduce(ReduceOp::Sum, p * qp, {0}); };
  const Value moves =
      reduce(ReduceOp::Max, less_equal(tolerance, apply(MapOp::Abs, qp - pqp())), {0});
  const Value numbers = unsqueeze(iota(p.graph(), classes), {1});
  for (int64_t i = 0; i < classes; ++i) {
    const Value row = pick(q, 0, i);
    const Value change = (pqp() - pick(qp, 0, i)) / pick(row, 0, i);
    p = select(equal(numbers, Dim(i)), p + change, p) / (change + 1.0);
    qp = (qp + change * row) / (change + 1.0);
  }
  return {.carried = {{select(moves, p, before), F32}},
          .goes_on = read_condition(reduce(ReduceOp::Max, moves, {0, 1}))};
}

/// The classes' probabilities, by Platt's scaling of the pairs' scores and then the second method
/// of Wu, Lin and Weng, "Probability estimates for multi-class classification by pairwise
/// coupling".
Value class_probabilities(const Call& call, Value scores, int64_t classes) {
  constexpr float kLeast = 1e-7F;
  constexpr int64_t kMostRounds = 100;
  const std::vector<double> slopes = call.reals("prob_a");
  const std::vector<double> offsets = call.reals("prob_b");
  if (scores.extent(1) != std::ssize(slopes) || slopes.size() != offsets.size()) {
    invalid("prob_a and prob_b must have a number for each pair of classes");
  }
  const Value odds = scores * vector_like(scores, slopes) + vector_like(scores, offsets);
  const Value r = against_each_other(
      apply(MapOp::Clamp, apply(MapOp::Sigmoid, -odds), kLeast, 1 - kLeast), classes);
  const Value numbers = iota(call.graph(), classes);
  const Value q = select(equal(unsqueeze(numbers, {1, 2}), unsqueeze(numbers, {1})),
                         reduce(ReduceOp::Sum, r * r, {0}), -(r * swap_axes(r, 0, 1)));
  const Value even =
      broadcast_to(scalar_like(r, 1 / static_cast<double>(classes)), {classes, scores.extent(0)});
  const auto round = [](Graph&, const Dim&, const Results& carried, const Results& captures) {
    return refine_probabilities(carried[0].value, captures[0].value);
  };
  return transpose(loop(call.graph(), kMostRounds, 1, {{even, F32}}, {{q, F32}}, round)[0].value,
                   {1, 0});
}

Results classify_without_vectors(const Call& call, const ClassLabels& labels) {
  const Value scores = scores_without_vectors(call, labels.count());
  Value classes = best_class(scores);
  if (labels.count() == 2 && call.reals("prob_a").empty()) {
    // ONNX Runtime takes a high score, of either class, for the second's.
    const Value top = reduce(ReduceOp::Max, scores, {1});
    const bool are_probabilities = std::ranges::min(call.reals("coefficients")) >= 0;
    classes = max(classes, class_by(are_probabilities ? less_equal(0.5, top) : less(0.0, top)));
  }
  return {labels.of(classes), transformed(scores, post_transform_of(call))};
}

Results svm_classifier(const Call& call) {
  call.ignore({"prob_a", "prob_b"});  // of no use without vectors, or if only labels are wanted
  const ClassLabels labels(call, "classlabels_ints");
  const std::vector<int64_t> vectors_per_class = call.integers("vectors_per_class");
  if (std::ranges::all_of(vectors_per_class, [](int64_t count) { return count == 0; })) {
    return classify_without_vectors(call, labels);
  }
  const int64_t classes = labels.count();
  if (classes < 2 || std::ssize(vectors_per_class) != classes) {
    invalid("it needs two classes or more, and vectors_per_class for each");
  }
  const Value scores = pair_scores(call, vectors_per_class);
  const Value wins = against_each_other(cast(less(0.0, scores), F32), classes);
  const Value label =
      labels.of(reduce(ReduceOp::ArgMax, reduce(ReduceOp::Sum, wins, {1}, false), {0}, false));
  const PostTransform transform = post_transform_of(call);
  if (!call.reals("prob_a").empty() && call.wants(1)) {
    return {label, transformed(class_probabilities(call, scores, classes), transform)};
  }
  if (!call.wants(1)) return {label};
  return {label, classes == 2 ? scores_of_both(scores, transform, transform != PostTransform::None)
                              : transformed(scores, transform)};
}

constexpr Operator kLinearModelRows[] = {
    {"LinearClassifier", linear_classifier},
    {"LinearRegressor", linear_regressor},
    {"SVMClassifier", svm_classifier},
    {"SVMRegressor", svm_regressor},
};

}  // namespace

extern const Family kLinearModelOperators = {"ai.onnx.ml: linear models and SVMs", kLinearModelRows,
                                             kMlDomain};

}  // namespace nnplay::converter
