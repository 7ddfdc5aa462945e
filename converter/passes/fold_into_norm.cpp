// Lets a normalisation apply the scale and the bias that follow it.
//
//   norm(x, s, b) * c   =>   norm(x, s * c, b * c)     and likewise /
//   norm(x, s, b) + c   =>   norm(x, s, b + c)         and likewise -
//
// The norm has no other consumer, and c is a finite constant that varies only along the last axis.
#include "converter/passes/rewrite.h"

namespace nnplay::converter {
namespace {

Value folded_into_norm(Node& node) {
  const Value y = node.output();
  if (!node.as<Elementwise>() || y.rank() == 0 ||
      (!node.input(0).made_by<Norm>() && !node.input(1).made_by<Norm>())) {
    return {};
  }
  const auto change = ScaleOrShift::making(y, y.rank() - 1);
  if (!change || !change->x.made_by<Norm>() || !has_one_use(change->x)) return {};
  const Node& norm = *change->x.node;
  Value scale = norm.input(1);
  Value bias = norm.input(2);
  if (change->is_scale) {
    scale = scale ? scale * change->vector : change->vector;
    if (bias) bias = bias * change->vector;
  } else {
    bias = bias ? bias + change->vector : change->vector;
  }
  return add_primitive(norm.op(), {norm.input(0), scale, bias}, y.type());
}

}  // namespace

int64_t fold_into_norm(Graph& graph) { return rewrite(graph, folded_into_norm); }

}  // namespace nnplay::converter
