// Buffers, steps and segments, as the rules ask for them.
#include "converter/backend/lower/lowering.h"

#include "converter/base/progress.h"

#include <ranges>

namespace nnplay::converter {

Lowering::Lowering(const Target& target, StoredTiles stored_tiles)
    : target_(target), stored_tiles_(std::move(stored_tiles)) {
  program_.segments.emplace_back();
}

View Lowering::view(Value value) const { return value ? views_.at(value) : View{}; }

void Lowering::define(Value value, View view) { views_[value] = std::move(view); }

View Lowering::add_buffer(Buffer buffer, const TensorType& type, const Order& order) {
  buffer.bytes = element_count(type.shape) * size_of(type.element);
  program_.buffers.push_back(std::move(buffer));
  return {static_cast<int>(program_.buffers.size()) - 1, type.element, 0, type.shape,
          dense_strides(type.shape, order)};
}

View Lowering::allocate(const TensorType& type, const Order& order) {
  return add_buffer({}, type, order);
}

View Lowering::allocate(Value value, const Order& order) {
  return views_[value] = allocate(value.type(), order);
}

View Lowering::add_constant(const Tensor& tensor) {
  std::vector<View>& candidates = constants_[tensor.hash()];
  for (const View& view : candidates) {
    if (program_.buffers[view.buffer].tensor == tensor) return view;
  }
  return candidates.emplace_back(add_buffer({.memory = Memory::Weights, .tensor = tensor},
                                            {tensor.type(), shape_of(tensor.shape())},
                                            row_major(static_cast<int>(tensor.shape().size()))));
}

Step& Lowering::emit(Step step) {
  ProgressInForce::heartbeat();
  for (const auto* operands : {&step.reads, &step.writes}) {
    for (const View& operand : *operands) {
      if (operand.rank() <= kMaxRank) continue;
      refuse("a step needs {} axes, and the limit is {}; merge some axes in the model",
             operand.rank(), kMaxRank);
    }
  }
  if (node_ != nullptr) {
    step.origins = node_->origins;
    // The copies that a layer needs first are not placed with it.
    const schema::OperationUnion& operation = step.operation;
    if (operation.AsConv() || operation.AsMatMul() || operation.AsPool()) {
      step.backend = node_->backend;
    }
  }
  return segment().steps.emplace_back(std::move(step));
}

Step& Lowering::copy(const View& from, const View& to) {
  return emit(schema::CopyT{}, {from}, {to});
}

View Lowering::copy_to_read(const View& view, const Order& order) {
  constexpr size_t kRecentSteps = 8;
  std::vector<int> overwritten;
  for (const Step& step : segment().steps | std::views::reverse | std::views::take(kRecentSteps)) {
    if (step.operation.AsCopy() != nullptr && !step.places_part && step.reads[0] == view &&
        is_dense(step.writes[0], order) &&
        program_.buffers[step.writes[0].buffer].memory == Memory::Arena &&
        std::ranges::count(overwritten, step.writes[0].buffer) == 0) {
      return step.writes[0];
    }
    for (const View& written : step.writes) overwritten.push_back(written.buffer);
    if (std::ranges::count(overwritten, view.buffer) > 0) break;
  }
  return copied(view, order);
}

View Lowering::with_contiguous(const View& view, int axis) {
  if (!view || view.contiguous(axis)) return view;
  // Copy a broadcast axis once, unless it is the one that must be contiguous.
  View distinct = without_broadcast(view);
  distinct.shape[axis] = view.shape[axis];
  return broadcast_to(copy_to_read(distinct, with_innermost(order_of(view), axis)), view.shape);
}

View Lowering::halfway(const View& view, const Shape& shape, const std::optional<Order>& order) {
  constexpr int64_t kShortAxis = 7;
  constexpr int64_t kFewElements = 4096;
  const int last = view.rank() - 1;
  if (last < 2 || (order && order->back() + 1 != std::ssize(shape)) || view.shape[last] == 1 ||
      !at_most(view.shape[last], kShortAxis) || element_count(shape).typical() < kFewElements ||
      constant_under(without_broadcast(view)) != nullptr) {
    return {};
  }
  if (view.strides[last] == 0) {
    // Each element is repeated first, in one long row, and then each row.
    View distinct = without_broadcast(view);
    distinct.shape[last] = view.shape[last];
    distinct.strides[last] = 0;
    if (distinct.shape == view.shape) return {};
    return broadcast_to(copied(distinct, row_major(view.rank())), view.shape);
  }
  // Pixels with their channels are put in their places first, and then become planes.
  const int inner = order_of(view).back();
  if (inner >= last - 1 || at_most(view.shape[inner], kShortAxis) || !view.contiguous(inner))
    return {};
  const Order pixels = with_innermost(row_major(view.rank()), inner);
  if (follows(view, pixels)) return {};
  return copied(view, pixels);
}

View Lowering::with_shape(const View& view, const Shape& shape, const std::optional<Order>& order) {
  if (const std::optional<View> same = reshaped(view, shape)) return *same;
  if (const View nearer = halfway(view, shape, order)) return with_shape(nearer, shape, order);
  if (order && constant_under(view) == nullptr) {
    const View wish{0, view.type, 0, shape, dense_strides(shape, *order)};
    if (reshaped(wish, view.shape)) {
      View result = allocate({view.type, shape}, *order);
      copy(view, *reshaped(result, view.shape));
      return result;
    }
  }
  return *reshaped(copied(view, row_major(view.rank())), shape);
}

void Lowering::begin_segment() {
  segment().next = segment_index() + 1;
  program_.segments.emplace_back();
  checked_.clear();
}

void Lowering::add_check(const Check& check) {
  if (checked_.insert(check.condition).second) segment().checks.push_back(check);
}

}  // namespace nnplay::converter
