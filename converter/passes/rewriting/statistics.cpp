#include "converter/passes/rewriting/statistics.h"

namespace nnplay::converter {

Value unreshaped(Value value) {
  while ((value.made_by<Reshape>() || value.made_by<Broadcast>()) &&
         element_count(value.shape()) == element_count(value.node->input(0).shape())) {
    value = value.node->input(0);
  }
  return value;
}

Value unbroadcast(Value value) {
  while (value.made_by<Broadcast>()) value = value.node->input(0);
  return value;
}

bool lines_up(Value statistic, const Node& reduction) {
  const Shape& kept = reduction.output().shape();
  const Shape& own = unbroadcast(statistic).shape();
  return own.size() <= kept.size() && joined(Shape(kept.size() - own.size(), 1), own) == kept;
}

const Node* reduced_by(Value value, ReduceOp op) {
  value = unreshaped(value);
  const auto* reduction = value.made_by<Reduce>();
  return reduction != nullptr && reduction->op == op ? value.node : nullptr;
}

}  // namespace nnplay::converter
