// The classification losses, which models for evaluation and scoring contain.
#include "converter/import/expansion/call.h"

namespace nnplay::converter {
namespace {

Value total(Value x) {
  return reduce(ReduceOp::Sum, reshape(x, {element_count(x.shape())}), {0}, false);
}

/// The loss of `log_probabilities` [n, classes, ...] under the call's labels [n, ...] and weights.
Value negative_log_likelihood(const Call& call, Value log_probabilities) {
  const Value given = cast(call.input(1), ElementType::I64);
  if (log_probabilities.rank() < 2 || given.rank() != log_probabilities.rank() - 1) {
    invalid("the labels {} do not fit the scores {}", to_string(given.shape()),
            to_string(log_probabilities.shape()));
  }
  for (int axis = 0; axis < given.rank(); ++axis) {
    require_equal(call.graph(), given.extent(axis),
                  log_probabilities.extent(axis == 0 ? 0 : axis + 1),
                  "extents of the labels and the scores");
  }
  // An ignored label need not be a class, and the score in its place may be infinite.
  const Value ignored =
      call.has("ignore_index") ? equal(given, Dim(call.integer("ignore_index"))) : Value{};
  const auto unless_ignored = [&](Value x) {
    return ignored ? select(ignored, scalar_like(x, 0.0), x) : x;
  };
  const Value labels = unless_ignored(given);
  const Value picked = squeeze(take_along(log_probabilities, unsqueeze(labels, {1}), 1), {1});
  const Value class_weights = call.optional_input(2);
  const Value weights = class_weights ? take(class_weights, labels, 0)
                                      : broadcast_to(scalar_like(picked, 1.0), picked.shape());
  const Value losses = unless_ignored(-picked * weights);

  enum { kMean, kSum, kNone };
  const int reduction = call.choice("reduction", {"mean", "sum", "none"});
  if (reduction == kNone) return losses;
  return reduction == kSum ? total(losses) : total(losses) / total(unless_ignored(weights));
}

Results negative_log_likelihood_loss(const Call& call) {
  return {negative_log_likelihood(call, call.input(0))};
}

Results softmax_cross_entropy_loss(const Call& call) {
  const Value log_probabilities = softmax(call.input(0), 1, true);
  return {negative_log_likelihood(call, log_probabilities), log_probabilities};
}

constexpr Operator kLossRows[] = {
    {"NegativeLogLikelihoodLoss", negative_log_likelihood_loss},
    {"SoftmaxCrossEntropyLoss", softmax_cross_entropy_loss},
};

}  // namespace

extern const Family kLossOperators = {"Losses", kLossRows};

}  // namespace nnplay::converter
