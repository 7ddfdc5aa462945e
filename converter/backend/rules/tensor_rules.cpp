// How element-wise functions, reductions and indexing are lowered.
#include <algorithm>
#include <numeric>

#include "converter/backend/lower/lowering.h"
#include "schema/division.h"

namespace nnplay::converter {
namespace {

/// Gives each link's result a slot, reusing those whose values are no longer needed.
schema::MapT compile_chain(const FusedMap& chain, const std::vector<Value>& inputs) {
  const int reads = static_cast<int>(inputs.size());
  std::vector<size_t> last_use(reads + chain.links.size());
  for (size_t i = 0; i < chain.links.size(); ++i) {
    for (const int operand : chain.links[i].operands) last_use[operand] = i;
  }
  std::vector<int> slots(reads);
  std::iota(slots.begin(), slots.end(), 0);
  std::vector<ElementType> types;
  types.reserve(last_use.size());
  for (const Value input : inputs) types.push_back(input.element());

  schema::MapT map{.slots = static_cast<uint8_t>(reads)};
  std::vector<int> free_slots;
  for (size_t i = 0; i < chain.links.size(); ++i) {
    const auto& [function, result, operands] = chain.links[i];
    if (free_slots.empty()) free_slots.push_back(map.slots++);
    slots.push_back(free_slots.back());
    free_slots.pop_back();
    types.push_back(result);
    const auto slot = [&](size_t at) {
      const std::vector<int>& list = chain.links[i].operands;
      return static_cast<uint8_t>(at < list.size() ? slots[list[at]] : 0);
    };
    map.code.emplace_back(function.op, types[operands.back()], result, slots.back(), slot(0),
                          slot(1), slot(2), function.alpha, function.beta);
    for (const int operand : operands) {
      if (operand < reads || last_use[operand] != i) continue;
      free_slots.push_back(slots[operand]);
      last_use[operand] = chain.links.size();
    }
  }
  return map;
}

/// Whether the view lies in a constant, and none of its integers is zero.
bool is_never_zero(const Lowering& lowering, const View& view) {
  const View distinct = without_broadcast(view);
  const Tensor* tensor = lowering.constant_under(distinct);
  if (tensor == nullptr) return false;
  const int size = size_of(view.type);
  return std::ranges::all_of(element_offsets(distinct, 0, distinct.rank()), [&](int64_t offset) {
    const auto element = tensor->bytes().subspan((distinct.offset.value() + offset) * size, size);
    return std::ranges::any_of(element, [](std::byte byte) { return byte != std::byte{0}; });
  });
}

bool may_divide_by_zero(const Lowering& lowering, const schema::MapT& map,
                        const std::vector<View>& reads) {
  return std::ranges::any_of(map.code, [&](const schema::MapInstruction& instruction) {
    if (!divides_integers(instruction)) return false;
    return instruction.y() >= reads.size() || !is_never_zero(lowering, reads[instruction.y()]);
  });
}

/// `data` as the gather and scatter steps want it: the positions' axes, then the indexed ones.
View indexed_view(const View& data, const Indexing& indexing, const Shape& positions) {
  View view{data.buffer, data.type, data.offset, positions};
  for (const int axis : indexing.walked) view.strides.push_back(axis < 0 ? 0 : data.strides[axis]);
  for (const int axis : indexing.indexed) {
    view.shape.push_back(data.shape[axis]);
    view.strides.push_back(data.strides[axis]);
  }
  return view;
}

/// For a step that works along contiguous rows: its input, and an output in the same order.
std::pair<View, View> row_operands(Lowering& lowering, const Node& node) {
  const int last = node.output().rank() - 1;
  const View x = lowering.with_contiguous(lowering.view(node.input(0)), last);
  return {x, lowering.allocate(node.output(), with_innermost(order_of(x), last))};
}

}  // namespace

template <>
void lower_node(Lowering& lowering, const Node& node, const FusedMap& op) {
  const Value y = node.output();
  std::vector<View> reads;
  std::vector<View> computed;
  for (const Value input : node.inputs()) {
    reads.push_back(broadcast_to(lowering.view(input), y.shape()));
    if (!lowering.constant_under(without_broadcast(reads.back()))) computed.push_back(reads.back());
  }
  // Constants have no say in the order, since they can be stored in any.
  const Order order = order_for(y, computed);
  for (View& read : reads) {
    const View distinct = without_broadcast(read);
    if (!follows(read, order) && lowering.constant_under(distinct)) {
      read = broadcast_to(lowering.copied(distinct, order), y.shape());
    }
  }
  schema::MapT map = compile_chain(op, node.inputs());
  map.checks_divisors = may_divide_by_zero(lowering, map, reads);
  lowering.emit(std::move(map), reads, {lowering.allocate(y, order)});
}

template <>
void lower_node(Lowering& lowering, const Node& node, const Elementwise& op) {
  FusedMap::Link link{op, node.output().element(), std::vector<int>(node.inputs().size())};
  std::iota(link.operands.begin(), link.operands.end(), 0);
  lower_node(lowering, node, FusedMap{{link}});
}

template <>
void lower_node(Lowering& lowering, const Node& node, const Random& op) {
  lowering.emit(schema::RandomT{.seed = op.seed, .mixes_player_seed = op.mixes_player_seed}, {},
                {lowering.allocate(node.output(), {0})});
}

template <>
void lower_node(Lowering& lowering, const Node& node, const Reduce& op) {
  const View x = lowering.view(node.input(0));
  schema::ReduceT reduce{.op = op.op, .of_bytes = size_of(x.type) == 1};
  for (const int axis : op.axes) reduce.axes |= 1U << axis;
  lowering.emit(reduce, {x}, {lowering.allocate(node.output(), order_of(x))});
}

template <>
void lower_node(Lowering& lowering, const Node& node, const Prefix& op) {
  const View x = lowering.view(node.input(0));
  lowering.emit(schema::PrefixT{.op = op.op, .exclusive = op.exclusive}, {x},
                {lowering.allocate(node.output(), order_of(x))});
}

template <>
void lower_node(Lowering& lowering, const Node& node, const Softmax& op) {
  const auto [x, y] = row_operands(lowering, node);
  lowering.emit(schema::SoftmaxT{.logarithm = op.logarithm}, {x}, {y});
}

template <>
void lower_node(Lowering& lowering, const Node& node, const Norm& op) {
  const View scale = lowering.with_contiguous(lowering.view(node.input(1)), 0);
  const View bias = lowering.with_contiguous(lowering.view(node.input(2)), 0);
  const auto [x, y] = row_operands(lowering, node);
  lowering.emit(
      schema::NormT{.epsilon = op.epsilon, .rms = op.rms},
      reads_by_name(
          {{operands::kX, x}, {operands::norm::kScale, scale}, {operands::norm::kBias, bias}}),
      {y});
}

template <>
void lower_node(Lowering& lowering, const Node& node, const Gather& op) {
  if (lower_narrow_lookup(lowering, node)) return;
  const Value y = node.output();
  const View data = lowering.view(node.input(0));
  // The result lies as the data does, with the indices' axes where the indexed axis was.
  View like{data.buffer, data.type, 0, y.shape()};
  for (const int axis : op.indexing.walked) {
    like.strides.push_back(data.strides[axis < 0 ? op.indexing.indexed.front() : axis]);
  }
  using namespace operands::gather;
  lowering.emit(schema::GatherT{},
                reads_by_name({{kData, indexed_view(data, op.indexing, y.shape())},
                               {kIndices, lowering.view(node.input(1))}}),
                {lowering.allocate(y, order_of(like))});
}

template <>
void lower_node(Lowering& lowering, const Node& node, const Scatter& op) {
  const View data = lowering.view(node.input(0));
  const View updates = lowering.view(node.input(2));
  const View y = lowering.allocate(node.output(), order_of(data));
  lowering.copy(data, y);
  using namespace operands::scatter;
  lowering.emit(schema::ScatterT{.op = op.op},
                reads_by_name({{kUpdates, updates}, {kIndices, lowering.view(node.input(1))}}),
                {indexed_view(y, op.indexing, updates.shape)});
}

}  // namespace nnplay::converter
