// Choosing the order of a result's axes in memory, where its step leaves a choice.
#include "converter/backend/lower/lowering.h"
#include "converter/ir/graph/quantized_primitives.h"
#include "converter/ir/graph/state_primitives.h"

namespace nnplay::converter {
namespace {

/// How far a wish is followed, in nodes and in uses of each. It only saves a copy.
constexpr int kWishDepth = 6;
constexpr size_t kWishBreadth = 4;

std::optional<Order> wanted_order(Value value, int depth);

std::optional<Order> wanted_by(const Use& use, Value value, int depth) {
  const Node& node = *use.node;
  const int rank = value.rank();
  if (node.as<Conv>() || node.as<Pool>() || node.as<IntegerPool>()) {
    const bool is_image = (use.input == kX || use.input == kResidual) && rank > 2;
    return is_image ? std::optional(channels_last(rank)) : std::nullopt;
  }
  if (node.as<Sink>() || node.as<WriteState>() || node.as<MatMul>() || node.as<Softmax>() ||
      node.as<Norm>()) {
    return row_major(rank);
  }
  if (node.output_count() == 0) return std::nullopt;

  const Value result = node.output();
  std::optional<Order> wish = wanted_order(result, depth - 1);
  if (const auto* transpose = node.as<Transpose>(); transpose && wish) {
    for (int& axis : *wish) axis = transpose->permutation[axis];
    return wish;
  }
  if (node.as<Reshape>()) {
    const Order order = wish.value_or(row_major(result.rank()));
    const View wished{0, value.element(), 0, result.shape(), dense_strides(result.shape(), order)};
    const std::optional<View> before = reshaped(wished, value.shape());
    // Without a wish of its own, only a reshape that merges axes cares.
    const bool cares = wish || result.rank() < rank;
    return before && cares ? std::optional(order_of(*before)) : std::nullopt;
  }
  const bool keeps_order = node.as<Elementwise>() || node.as<FusedMap>() || node.as<Slice>() ||
                           node.as<Concat>() || node.as<Broadcast>();
  return keeps_order && result.rank() == rank ? wish : std::nullopt;
}

std::optional<Order> wanted_order(Value value, int depth) {
  for (size_t i = 0; depth > 0 && i < std::min(value.uses().size(), kWishBreadth); ++i) {
    if (std::optional<Order> wish = wanted_by(value.uses()[i], value, depth)) return wish;
  }
  return std::nullopt;
}

/// Interleaved planes are written one element at a time, if they are few or each is a part of its
/// own. They are sooner made apart, and left for one copy to interleave.
Order as_planes_if_faster(Value result, const std::vector<View>& sources, Order order) {
  constexpr int64_t kFewPlanes = 4;
  constexpr double kManyElements = 4096;
  constexpr double kSmallShare = 1.0 / 16;
  const auto inner = std::find_if(order.rbegin(), order.rend(),
                                  [&](int axis) { return result.extent(axis) != 1; });
  const auto elements = static_cast<double>(element_count(result.shape()).typical());
  if (inner == order.rend() || size_of(result.element()) != sizeof(float) ||
      elements < kManyElements)
    return order;
  const bool is_stack = !sources.empty() && std::ranges::all_of(sources, [&](const View& source) {
    return source.shape[*inner] == 1;
  });
  if (!at_most(result.extent(*inner), kFewPlanes)) {
    if (!is_stack) return order;
    if (*inner + 1 < result.rank() && !at_most(result.extent(-1), kFewPlanes))
      return row_major(result.rank());
  }
  const auto has_planes = [&](const View& source) {
    return source.shape[*inner] != 1 && source.strides[*inner] != 0 &&
           typical_footprint(source) > kSmallShare * elements;
  };
  if (std::ranges::none_of(sources, has_planes))
    std::rotate(order.begin(), inner.base() - 1, inner.base());
  return order;
}

}  // namespace

std::optional<Order> wanted_order(Value value) { return wanted_order(value, kWishDepth); }

Order order_for(Value result, const std::vector<View>& sources) {
  if (result.rank() < 2) return row_major(result.rank());
  std::vector<Order> candidates = {wanted_order(result).value_or(row_major(result.rank()))};
  for (size_t i = 0; i < std::min(sources.size(), kWishBreadth); ++i) {
    candidates.push_back(order_of(sources[i]));
  }
  const Order* best = nullptr;
  double most = 0;
  for (const Order& order : candidates) {
    double following = 0;
    for (const View& source : sources) {
      if (follows(source, order)) following += typical_footprint(source);
    }
    if (best == nullptr || following > most) {
      best = &order;
      most = following;
    }
  }
  return as_planes_if_faster(result, sources, *best);
}

}  // namespace nnplay::converter
