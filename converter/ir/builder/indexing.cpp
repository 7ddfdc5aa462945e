// The builder's gathers and scatters.
#include "converter/ir/builder/builder.h"

namespace nnplay::converter {
namespace {

/// Checks `indices` against the positions in `shape`, and gives them a type that the steps take.
Value checked_indices(Value data, Value indices, const Indexing& indexing, const Shape& shape) {
  if (!is_integer(indices.element())) {
    invalid("indices must be integers, but are {}", name_of(indices.element()));
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (indexing.walked[axis] < 0) continue;
    const Dim& extent = data.extent(indexing.walked[axis]);
    require(data.graph(), less_equal(shape[axis], extent),
            "the indices or updates have extent {} where the data has {}", {shape[axis], extent});
  }
  if (indices.element() != ElementType::I32) indices = cast(indices, ElementType::I64);
  return broadcast_to(indices, joined(shape, {std::ssize(indexing.indexed)}));
}

/// The first index and the step, if `indices` are constants in range that a slice can visit.
std::optional<std::pair<int64_t, int64_t>> as_progression(Value indices, const Dim& extent) {
  const std::optional<Tensor> tensor = tensor_of(indices);
  if (!tensor || tensor->count() < 2 || !is_integer(tensor->type())) return std::nullopt;
  const std::vector<int64_t> values = tensor->integers();
  for (const int64_t value : values) {
    if (value < 0 || value >= extent.min()) return std::nullopt;
  }
  const int64_t step = values[1] - values[0];
  for (size_t i = 1; i < values.size(); ++i) {
    if (values[i] - values[i - 1] != step) return std::nullopt;
  }
  return {{values[0], step}};
}

}  // namespace

Value gather(Value data, Value indices, const Indexing& indexing, const Shape& shape) {
  return add_primitive(Gather{indexing}, {data, checked_indices(data, indices, indexing, shape)},
                       {data.element(), shape});
}

Value scatter(Value data, Value indices, Value updates, const Indexing& indexing, ScatterOp op) {
  if (updates.element() != data.element()) {
    invalid("the updates are {}, but the data is {}", name_of(updates.element()),
            name_of(data.element()));
  }
  indices = checked_indices(data, indices, indexing, updates.shape());
  const ElementType type = op == ScatterOp::Replace ? data.element() : lane_of(data.element());
  const Value y =
      add_primitive(Scatter{indexing, op}, {cast(data, type), indices, cast(updates, type)},
                    {type, data.shape()});
  return cast(y, data.element());
}

Value take(Value data, Value indices, int64_t axis) {
  const int at = normalise_axis(axis, data.rank());
  const Dim& extent = data.extent(at);
  if (element_count(indices.shape()) == 1) {
    if (const auto known = known_dims(indices)) {
      const Dim& index = known->front();
      const Value one = slice(data, at, index + less(index, 0) * extent, 1);
      return split_axis(one, at, indices.shape());
    }
  }
  if (const auto progression = as_progression(indices, extent)) {
    const auto [first, step] = *progression;
    const Value all = slice(data, at, first, element_count(indices.shape()), step);
    return split_axis(all, at, indices.shape());
  }

  const int trailing = data.rank() - at - 1;
  Indexing indexing{.indexed = {at}};
  for (int i = 0; i < data.rank(); ++i) {
    indexing.walked.insert(indexing.walked.end(), i == at ? indices.rank() : 1, i == at ? -1 : i);
  }
  const Shape shape = joined(joined(part_of(data.shape(), 0, at), indices.shape()),
                             part_of(data.shape(), at + 1, data.rank()));
  return gather(data, reshape(indices, joined(indices.shape(), Shape(trailing + 1, 1))), indexing,
                shape);
}

Indexing along_axis(int rank, int axis) {
  Indexing indexing{.indexed = {axis}};
  for (int i = 0; i < rank; ++i) indexing.walked.push_back(i == axis ? -1 : i);
  return indexing;
}

Value take_along(Value data, Value indices, int64_t axis) {
  if (indices.rank() != data.rank()) {
    invalid("the indices have rank {}, but the data has {}", indices.rank(), data.rank());
  }
  return gather(data, unsqueeze(indices, {-1}),
                along_axis(data.rank(), normalise_axis(axis, data.rank())), indices.shape());
}

Value search_sorted(Value sorted, Value values) {
  sorted = broadcast_to(sorted,
                        joined(part_of(values.shape(), 0, values.rank() - 1), {sorted.extent(-1)}));
  const ElementType type =
      at_most(sorted.extent(-1), INT32_MAX) ? ElementType::I32 : ElementType::I64;
  Value first = broadcast_to(cast(scalar_like(values, 0.0), type), values.shape());
  for (int64_t left = sorted.extent(-1).value(); left > 1; left -= left / 2) {
    const Value middle =
        take_along(slice(sorted, -1, left / 2 - 1, sorted.extent(-1) - (left / 2 - 1)), first, -1);
    first = first + cast(less(middle, values), type) * Dim(left / 2);
  }
  return first;
}

Value find_among(const Tensor& keys, Value x) {
  Graph& graph = x.graph();
  const int64_t none = keys.count();
  const Value absent = reshape(dims(graph, {none}), {});
  if (none == 0) return broadcast_to(absent, x.shape());
  // Integers that are close together, as a vocabulary's are, index a table.
  constexpr int64_t kMostRoomPerKey = 16;
  if (keys.type() == ElementType::I64 && keys.integer(0) >= 0 &&
      keys.integer(none - 1) < kMostRoomPerKey * none) {
    const int64_t end = keys.integer(none - 1) + 1;
    std::vector<int64_t> table(end + 1, none);
    for (int64_t i = 0; i < none; ++i) table[keys.integer(i)] = i;
    return take(constant(graph, Tensor::of_integers(table)), min(max(x, -1.0), Dim(end)), 0);
  }
  if (x.rank() == 0) return squeeze(find_among(keys, unsqueeze(x, {0})), {0});
  const Value table = constant(graph, keys);
  const Value place = cast(search_sorted(table, x), ElementType::I64);
  return select(equal(take(table, place, 0), x), place, absent);
}

}  // namespace nnplay::converter
