#include "converter/import/state/axes.h"

#include <algorithm>

#include "converter/ir/builder/builder.h"
#include "converter/ir/graph/quantized_primitives.h"
#include "converter/ir/graph/selection_primitives.h"
#include "converter/ir/graph/sequence_primitives.h"

namespace nnplay::converter {
namespace {

std::optional<int> only_if(bool condition, int axis) {
  return condition ? std::optional(axis) : std::nullopt;
}

std::optional<int> position_of(const std::vector<int>& axes, int axis) {
  const auto found = std::ranges::find(axes, axis);
  return only_if(found != axes.end(), static_cast<int>(found - axes.begin()));
}

std::optional<int> axis_after_window(const Node& node, const Window& window, int input, int axis) {
  const bool pools = node.as<Pool>() || node.as<IntegerPool>();
  if (input == kResidual) return axis + node.output().rank() - node.input(input).rank();
  if (input != kX) return std::nullopt;
  if (axis < 2) return only_if(axis == 0 || pools, axis);
  return only_if(window[axis - 2].is_pointwise(), axis);
}

std::optional<int> axis_after_recurrence(int input, int axis) {
  constexpr int kBatchAxis = 2;
  if (input == Recurrent::kX) return only_if(axis == kStepAxis || axis == kBatchAxis, axis);
  if (input == Recurrent::kLengths) return kBatchAxis;
  return only_if(input >= Recurrent::kFirstH && axis == 1, kBatchAxis);
}

}  // namespace

const Window* window_of(const Node& node) {
  if (const auto* conv = node.as<Conv>()) return &conv->window;
  if (const auto* pool = node.as<Pool>()) return &pool->window;
  const auto* pool = node.as<IntegerPool>();
  return pool != nullptr ? &pool->pool.window : nullptr;
}

std::optional<int> axis_after(const Node& node, int input, int axis) {
  const int from_end = node.input(input).rank() - axis;
  const int aligned = node.output().rank() - from_end;
  if (node.as<Elementwise>() || node.as<FusedMap>() || node.as<Broadcast>() ||
      node.as<Reinterpret>()) {
    return aligned;
  }
  if (const auto* op = node.as<Transpose>()) return position_of(op->permutation, axis);
  if (const auto* op = node.as<Slice>()) return only_if(op->axis != axis, axis);
  if (const auto* op = node.as<Windows>()) return only_if(op->axis != axis, axis);
  if (const auto* op = node.as<Concat>()) return only_if(op->axis != axis, axis);
  if (const auto* op = node.as<Reduce>()) return only_if(!position_of(op->axes, axis), axis);
  if (node.as<Prefix>() || node.as<Softmax>() || node.as<Norm>() || node.as<Sort>()) {
    return only_if(from_end > 1, aligned);
  }
  if (const auto* op = node.as<Gather>()) {
    return input == 0 ? position_of(op->indexing.walked, axis) : only_if(from_end > 1, aligned + 1);
  }
  if (const Window* window = window_of(node)) return axis_after_window(node, *window, input, axis);
  if (node.as<MatMul>()) {
    return only_if(from_end != (input == kX ? 1 : input == kWeights ? 2 : 0), aligned);
  }
  if (const auto* op = node.as<Attention>()) {
    const bool is_memory = input == Attention::kKeys || input == Attention::kValues;
    return only_if(from_end > (is_memory || op->first_position ? 2 : 1), aligned);
  }
  if (node.as<Recurrent>()) return axis_after_recurrence(input, axis);
  return std::nullopt;
}

bool moves_along(const Node& node, int axis) {
  if (const Window* window = window_of(node))
    return axis >= 2 && !(*window)[axis - 2].is_pointwise();
  if (const auto* op = node.as<Slice>()) return op->axis == axis;
  if (const auto* op = node.as<Windows>()) return op->axis == axis;
  const auto* concat = node.as<Concat>();
  const auto is_data = [](Value part) { return !uniform_value(part); };
  return concat != nullptr && concat->axis == axis &&
         std::ranges::count_if(node.inputs(), is_data) == 1;
}

bool is_same_along(Value x, int axis, int depth) {
  if (x.extent(axis) == 1 || uniform_value(x)) return true;
  const Node& node = *x.node;
  if (depth == 0) return false;
  if (node.as<Reshape>()) {
    const Value before = node.input(0);
    const auto inner = [](Value value, int at) {
      return element_count(part_of(value.shape(), at + 1, value.rank()));
    };
    for (int at = 0; at < before.rank(); ++at) {
      if (before.extent(at) == x.extent(axis) && inner(before, at) == inner(x, axis)) {
        return is_same_along(before, at, depth - 1);
      }
    }
    return false;
  }
  if (!node.as<Broadcast>() && !node.as<Transpose>() && !node.as<Elementwise>()) return false;
  for (int input = 0; input < std::ssize(node.inputs()); ++input) {
    for (int at = 0; at < node.input(input).rank(); ++at) {
      if (axis_after(node, input, at) != axis) continue;
      if (!is_same_along(node.input(input), at, depth - 1)) return false;
    }
  }
  return true;
}

}  // namespace nnplay::converter
