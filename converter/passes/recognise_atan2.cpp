// Gives atan2's meaning to the spelling that PyTorch's exporters use for it, since ONNX has no such
// operator. With a = atan(y / x):
//
//   x < 0 ? (y > 0 ? a + pi : a - pi) : a   =>   atan2(y, x)
//
// The spelling is NaN where x and y are both zero or both infinite, has the wrong sign along the
// negative real axis, and takes x = -0 for positive. A spectrum is full of such points: its first
// and last bins are real. Everywhere else the result stays as it is.
//
// This pass changes results, so an unoptimised program gets it too.
#include <numbers>

#include "converter/passes/passes.h"
#include "converter/passes/rewriting/rewrite.h"

namespace nnplay::converter {
namespace {

/// Pi in float16 and in bfloat16.
constexpr double kHalfPrecisionPi = 3.140625;

/// `value` before any casts to floats, which a model in 16 bits has between the spelling's nodes.
Value uncast(Value value) {
  while (made_by(value, MapOp::Cast) && is_float(value.element())) value = value.node->input(0);
  return value;
}

const Node* uncast_made_by(Value value, MapOp op) { return made_by(uncast(value), op); }

/// Whether `condition` is `value` < 0 (with the value on side 0), or 0 < `value` (on side 1).
bool compares_with_zero(Value condition, Value value, int side) {
  const Node* comparison = made_by(condition, MapOp::Less);
  return comparison != nullptr && uncast(comparison->input(side)) == uncast(value) &&
         uniform_value(comparison->input(1 - side)) == 0.0;
}

/// Pi as the model has it, if `value` is `angle` + pi or `angle` - pi, as `op` says.
std::optional<double> half_turn_in(Value value, MapOp op, Value angle) {
  const Node* turn = uncast_made_by(value, op);
  for (int side = 0; turn != nullptr && side < (op == MapOp::Add ? 2 : 1); ++side) {
    const std::optional<double> number = uniform_value(turn->input(1 - side));
    if (!number || uncast(turn->input(side)) != angle) continue;
    if (static_cast<float>(*number) == std::numbers::pi_v<float> || *number == kHalfPrecisionPi) {
      return number;
    }
  }
  return std::nullopt;
}

/// Also true of -0, whose reciprocal is negative.
Value has_sign_bit(Value x) { return less(x + 1.0 / x, 0.0); }

Value atan2_of(Value y, Value x, double pi) {
  const Value rise = apply(MapOp::Abs, y);
  const Value run = apply(MapOp::Abs, x);
  // 0 / 0 counts as 0, and inf / inf as 1.
  const Value slope = select(equal(rise, run), apply(MapOp::Sign, rise), rise / run);
  const Value acute = apply(MapOp::Atan, slope);
  const Value upper = select(has_sign_bit(x), pi - acute, acute);
  return select(has_sign_bit(y), -upper, upper);
}

Value as_atan2(Node& node) {
  if (!made_by(node.output(), MapOp::Select)) return {};
  const Node* left_half = uncast_made_by(node.input(1), MapOp::Select);
  const Node* angle = uncast_made_by(node.input(2), MapOp::Atan);
  const Node* slope = angle ? uncast_made_by(angle->input(0), MapOp::Div) : nullptr;
  if (left_half == nullptr || slope == nullptr || !is_float(slope->output().element())) return {};

  const Value y = slope->input(0);
  const Value x = slope->input(1);
  const std::optional<double> pi = half_turn_in(left_half->input(1), MapOp::Add, angle->output());
  if (!pi || half_turn_in(left_half->input(2), MapOp::Sub, angle->output()) != pi ||
      !compares_with_zero(node.input(0), x, 0) || !compares_with_zero(left_half->input(0), y, 1)) {
    return {};
  }
  return broadcast_to(cast(atan2_of(y, x, *pi), node.output().element()), node.output().shape());
}

}  // namespace

int64_t recognise_atan2(Graph& graph) {
  int64_t count = rewrite(graph, as_atan2);
  for (const Node* node : graph.nodes()) {
    for (const auto& subgraph : node->subgraphs) count += recognise_atan2(*subgraph);
  }
  return count;
}

}  // namespace nnplay::converter
