// Lets a normalisation apply the scale and the bias that follow it.
//
//   norm(x, s, b) * c   =>   norm(x, s * c, b * c)     and likewise /
//   norm(x, s, b) + c   =>   norm(x, s, b + c)         and likewise -
//
// The norm has no other consumer, and c is a finite constant that varies only along the last axis.
// The first factor and the first term are applied as they are written. A reciprocal, or a constant
// that meets an earlier one, is rounded differently: the model must not be able to tell, a scale
// must keep the two in range, and a shift must not be large or cancel the bias.
#include "converter/passes/rewriting/rewrite.h"
#include "converter/passes/rewriting/scale_or_shift.h"
#include "converter/passes/rewriting/sensitivity.h"

namespace nnplay::converter {
namespace {

Value folded_into_norm(Node& node, const Sensitivity& sensitivity) {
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
  const bool is_as_written = !bias && !(change->is_scale && (scale || change->divides));
  if (!is_as_written && (sensitivity.tells(y, kLastBit | kNearZero) ||
                         !(change->is_scale ? change->keeps_in_range(scale, bias)
                                            : change->can_join(bias, y, y.rank() - 1)))) {
    return {};
  }
  if (change->is_scale) {
    scale = scale ? scale * change->vector : change->vector;
    if (bias) bias = bias * change->vector;
  } else {
    bias = bias ? bias + change->vector : change->vector;
  }
  return add_primitive(norm.op(), {norm.input(0), scale, bias}, y.type());
}

}  // namespace

int64_t fold_into_norm(Graph& graph, const Sensitivity& sensitivity) {
  return rewrite(graph, [&](Node& node) { return folded_into_norm(node, sensitivity); });
}

}  // namespace nnplay::converter
