// Recognises a softmax that an exporter has spelled out. With s = x - max(x):
//
//   exp(s) / sum(exp(s))      =>   Softmax
//   s - log(sum(exp(s)))      =>   Softmax, as a logarithm
//
// Both reductions are along the same single axis, and broadcast back along it. float64 has no such
// step, but its logarithm is rewritten too, into the form that stays precise near 0.
#include "converter/passes/rewriting/statistics.h"

namespace nnplay::converter {
namespace {

Value as_softmax(Node& node) {
  const Value y = node.output();
  const bool logarithm = made_by(y, MapOp::Sub) != nullptr;
  if (!logarithm && (y.element() != ElementType::F32 || !made_by(y, MapOp::Div))) return {};
  Value total = unbroadcast(node.input(1));
  if (logarithm) {
    const Node* log = made_by(unreshaped(total), MapOp::Log);
    if (log == nullptr) return {};
    total = log->input(0);
  }
  const Node* sum = reduced_by(total, ReduceOp::Sum);
  const Node* exponential = sum ? made_by(sum->input(0), MapOp::Exp) : nullptr;
  const Node* shift = exponential ? made_by(exponential->input(0), MapOp::Sub) : nullptr;
  const Node* top = shift ? reduced_by(unbroadcast(shift->input(1)), ReduceOp::Max) : nullptr;
  if (top == nullptr) return {};

  const Value x = shift->input(0);
  const std::vector<int>& axes = sum->as<Reduce>()->axes;
  if (node.input(0) != (logarithm ? shift : exponential)->output() || top->input(0) != x ||
      axes.size() != 1 || top->as<Reduce>()->axes != axes || !lines_up(node.input(1), *sum) ||
      !lines_up(shift->input(1), *top)) {
    return {};
  }
  return softmax(x, axes[0], logarithm);
}

}  // namespace

int64_t recognise_softmax(Graph& graph) { return rewrite(graph, as_softmax); }

}  // namespace nnplay::converter
