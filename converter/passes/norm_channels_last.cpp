// Normalises the channels of an image, or groups of them, where they lie.
//
//   reshape(norm(reshape(x, [n, groups, rest]))) * s   =>   (x - mean) * (s / deviation)
//
// A Norm works on contiguous rows, so a channels-last image would be transposed there and back.
// Reductions over the pixels need neither copy, and the rest joins the functions that follow. The
// Norm has no scale, bias or other consumer, and s, a constant for each channel, is optional.
#include "converter/passes/rewriting/rewrite.h"
#include "converter/passes/rewriting/scale_or_shift.h"

namespace nnplay::converter {
namespace {

/// Fewer channels would leave most of a vector's lanes idle.
constexpr int64_t kFewestChannels = 8;

/// The mean of each channel's group, as [n, channels, 1...].
Value group_mean(Value x, const Dim& groups) {
  const Value of_channels = reduce(ReduceOp::Mean, x, axes_from(2, x.rank()));
  if (groups == x.extent(1)) return of_channels;
  const Value grouped = split_axis(of_channels, 1, {groups, floor_div(x.extent(1), groups)});
  return reshape(broadcast_to(reduce(ReduceOp::Mean, grouped, {2}), grouped.shape()),
                 of_channels.shape());
}

/// With one axis of pixels and a group for each channel, nothing is reshaped.
Value before_reshape(Value value) {
  return value.made_by<Reshape>() ? value.node->input(0) : value;
}

/// The Norm behind `y`, if that is a channels-last image, normalised by groups.
const Node* norm_making(Value y) {
  const Value rows = before_reshape(y);
  const auto* norm = rows.made_by<Norm>();
  if (norm == nullptr || norm->rms || (rows != y && !has_one_use(rows)) || rows.rank() != 3 ||
      rows.node->input(1) || rows.node->input(2)) {
    return nullptr;
  }
  const Value x = rows == y ? rows.node->input(0) : before_reshape(rows.node->input(0));
  const bool fits = x.type() == y.type() && x.rank() > 2 && lies_channels_last(x) &&
                    rows.extent(0) == x.extent(0) && is_static({x.extent(1), rows.extent(1)}) &&
                    at_most(kFewestChannels, x.extent(1)) &&
                    exact_div(x.extent(1), rows.extent(1)).has_value();
  return fits ? rows.node : nullptr;
}

Value normalised(Value y, Value scale) {
  const Node& norm = *norm_making(y);
  const Value x = y.node == &norm ? norm.input(0) : before_reshape(norm.input(0));
  const Dim& groups = norm.output().extent(1);
  const Value mean = group_mean(x, groups);
  const Value centred = x - mean;
  const Value variance = group_mean(centred * centred, groups);
  const Value factor = scale / apply(MapOp::Sqrt, variance + norm.as<Norm>()->epsilon);
  // Subtracting again is cheaper than storing the differences.
  return (x - mean) * factor;
}

Value with_scale(Node& node) {
  const Value y = node.output();
  if (!made_by(y, MapOp::Mul) || !norm_making(node.input(0))) return {};
  const auto change = ScaleOrShift::making(y, 1);
  if (!change || change->x != node.input(0) || !has_one_use(change->x)) return {};
  return normalised(change->x, per_channel(change->vector, y.rank()));
}

Value alone(Node& node) {
  const Value y = node.output();
  return norm_making(y) != nullptr ? normalised(y, scalar_like(y, 1.0)) : Value{};
}

}  // namespace

int64_t norm_channels_last(Graph& graph) {
  const int64_t scaled = rewrite(graph, with_scale);
  return scaled + rewrite(graph, alone);
}

}  // namespace nnplay::converter
