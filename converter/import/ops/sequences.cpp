// Sequences and optionals. An optional, and a sequence whose length is known at conversion, are
// only lists of tensors there, and cost nothing. Other sequences are packed: see packed_sequence.h.
#include <algorithm>
#include <numeric>

#include "converter/import/expansion/expansion.h"
#include "converter/import/expansion/packed_sequence.h"
#include "converter/import/expansion/subgraphs.h"

namespace nnplay::converter {
namespace {

using Items = std::vector<Operand>;

const Operand& sequence_input(const Call& call, int index) {
  if (!call.operand(index).sequence) invalid("input {} must be a sequence", index);
  return call.operand(index);
}

/// A position from -length up to `last`, counted from the front. By default it is `last`.
Dim position_input(const Call& call, int index, const Dim& length, const Dim& last) {
  const Value given = call.optional_input(index);
  if (given && equal(element_count(given.shape()), 1) == 0)
    invalid("a position must be one number");
  const Dim position = given ? call.dim_input(index) : last;
  require(call.graph(), both(less_equal(-length, position), less_equal(position, last)),
          "position {} is outside a sequence of {}", {position, length});
  return given ? position + less(position, 0) * length : last;
}

/// Input 0, packed for a position that is known only in a run. `added` are about to join it.
Operand packed_input(const Call& call, const Items& added = {}) {
  const Operand& sequence = call.operand(0);
  if (sequence.layout) return sequence;
  const auto layout = common_layout({sequence, sequence_of(added)});
  if (!layout) {
    refuse(
        "its tensors differ in rank, so the position must be known at conversion; fix it with "
        "--shape or --const");
  }
  return packed(call.graph(), sequence, *layout);
}

Value joined_items(const Items& items, int64_t axis, bool new_axis) {
  std::vector<Value> parts;
  parts.reserve(items.size());
  for (const Operand& item : items) {
    parts.push_back(new_axis ? unsqueeze(item.value, {axis}) : item.value);
  }
  return concat(parts, axis);
}

Results sequence_empty(const Call& call) {
  call.ignore({"dtype"});  // each tensor brings its own
  return {sequence_of({})};
}

Results sequence_construct(const Call& call) {
  Items items;
  for (int i = 0; i < call.input_count(); ++i)
    items.emplace_back(call.input(i), call.operand(i).declared);
  return {sequence_of(items)};
}

Results sequence_insert(const Call& call) {
  const Operand& sequence = sequence_input(call, 0);
  const Operand item(call.input(1), call.operand(1).declared);
  const Dim position = position_input(call, 2, length_of(sequence), length_of(sequence));
  if (sequence.layout || !position.is_constant()) {
    return {with_item(packed_input(call, {item}), position, item)};
  }
  Items items = *sequence.sequence;
  items.insert(items.begin() + position.value(), item);
  return {sequence_of(items)};
}

/// The position of one of the items of input 0.
Dim item_position(const Call& call) {
  const Dim length = length_of(sequence_input(call, 0));
  require(call.graph(), less(0, length), "the sequence is empty");
  return position_input(call, 1, length, length - 1);
}

Results sequence_erase(const Call& call) {
  const Operand& sequence = sequence_input(call, 0);
  const Dim position = item_position(call);
  if (sequence.layout || !position.is_constant()) {
    return {without_item(packed_input(call), position)};
  }
  Items items = *sequence.sequence;
  items.erase(items.begin() + position.value());
  return {sequence_of(items)};
}

Results sequence_at(const Call& call) {
  const Operand& sequence = sequence_input(call, 0);
  const Items& items = *sequence.sequence;
  const auto like_first = [&](const Operand& x) { return x.value.type() == items[0].value.type(); };
  if (!is_constant(call.input(1)) && !sequence.layout && !items.empty() &&
      std::all_of(items.begin(), items.end(), like_first)) {
    return {Operand(take(joined_items(items, 0, true), reshape(call.input(1), {}), 0),
                    items[0].declared)};
  }
  const Dim position = item_position(call);
  if (sequence.layout || !position.is_constant()) return {item_at(packed_input(call), position)};
  return {items[position.value()]};
}

Results sequence_length(const Call& call) {
  return {reshape(dims(call.graph(), {length_of(sequence_input(call, 0))}), {})};
}

constexpr std::string_view kSplitSum = "sum of the parts and the extent to split";
/// A longer sequence is packed, even if its length is known.
constexpr int64_t kMostListedParts = 4096;

bool is_listed(const Dim& parts) {
  return parts.is_constant() && parts.value() <= kMostListedParts;
}

Operand listed_parts(const Operand& x, int axis, const Shape& sizes, bool keeps_axis) {
  Items items;
  Dim start = 0;
  for (const Dim& size : sizes) {
    const Value part = slice(x.value, axis, start, size);
    items.emplace_back(keeps_axis ? part : squeeze(part, {axis}), x.declared);
    start += size;
  }
  return sequence_of(items);
}

/// Parts of the extent `each`, but for the last, which may be shorter.
Operand split_evenly(const Operand& x, int axis, const Dim& each, bool keeps_axis) {
  Graph& graph = x.value.graph();
  const Dim& extent = x.value.extent(axis);
  require(graph, less(0, each), "the parts cannot have size {}", {each});
  const Dim count = ceil_div(extent, max(each, 1));
  if (is_listed(count)) {
    Shape sizes;
    for (int64_t i = 0; i < count.value(); ++i) sizes.push_back(min(each, extent - i * each));
    return listed_parts(x, axis, sizes, keeps_axis);
  }
  const Value sizes = min(iota(graph, count) * -each + extent, each);
  const bool are_equal = count * each == extent;
  return packed_parts(x, axis, sizes, are_equal ? std::optional(each) : std::nullopt, keeps_axis);
}

/// Parts whose extents are input 1.
Operand split_by_sizes(const Call& call, int axis) {
  Graph& graph = call.graph();
  const Operand& x = call.operand(0);
  const Dim& extent = x.value.extent(axis);
  if (call.input(1).rank() != 1) invalid("its sizes must be a scalar or a vector");
  if (is_listed(call.input(1).extent(0))) {
    const Shape sizes = call.dims_input(1);
    require_equal(graph, std::accumulate(sizes.begin(), sizes.end(), Dim(0)), extent, kSplitSum);
    return listed_parts(x, axis, sizes, true);
  }
  const Value sizes = cast(call.input(1), ElementType::I64);
  if (uniform_value(sizes) == 1.0) {
    require_equal(graph, sizes.extent(0), extent, kSplitSum);
    return packed_parts(x, axis, sizes, 1, true);
  }
  // A size that is out of range counts as one too many, and the sum cannot overflow.
  const Value is_valid = both(less_equal(0.0, sizes), less_equal(sizes, extent));
  const Value counted = select(is_valid, sizes, scalar_like(sizes, extent + 1));
  const Dim sum = read_dims(reduce(ReduceOp::Sum, counted, {0}), {.name = "the parts' sum"})[0];
  require(graph, equal(sum, extent), "the parts' sizes must not be negative, and must sum to {}",
          {extent});
  return packed_parts(x, axis, sizes, std::nullopt, true);
}

Results split_to_sequence(const Call& call) {
  const int axis = normalise_axis(call.integer("axis", 0), call.input(0).rank());
  const Value split = call.optional_input(1);
  const bool keeps_axis = call.flag("keepdims", true);
  if (split && split.rank() > 0) return {split_by_sizes(call, axis)};
  // ONNX ignores `keepdims` beside any `split`, but PyTorch writes `unbind` with a split of 1, and
  // ONNX Runtime heeds it there.
  const Dim each = split ? call.dim_input(1) : 1;
  return {split_evenly(call.operand(0), axis, each, keeps_axis || each != 1)};
}

Results concat_from_sequence(const Call& call) {
  const Operand& sequence = sequence_input(call, 0);
  const int64_t axis = call.integer("axis");
  if (sequence.layout) return {concatenated(sequence, axis, call.flag("new_axis"))};
  const Value whole = joined_items(*sequence.sequence, axis, call.flag("new_axis"));
  return {Operand(whole, sequence.sequence->front().declared)};
}

/// What a SequenceMap's body gives for one position. `operands` are its inputs and its captures.
Results mapped_items(const Call& call, Graph& graph, const Dim& position, Items operands) {
  for (Operand& input : std::span(operands).first(call.input_count())) {
    if (!input.sequence) continue;
    input = input.layout ? item_at(input, position) : Operand((*input.sequence)[position.value()]);
  }
  Results results = call.expansion().expand(call.subgraph("body").body, graph, operands);
  results.resize(call.output_count());
  if (std::ranges::any_of(results, [](const Operand& y) { return !y.value; })) {
    invalid("its body must return a tensor for each output");
  }
  return results;
}

Results sequence_map(const Call& call) {
  Dim length = length_of(sequence_input(call, 0));
  Items operands;
  for (int i = 0; i < call.input_count(); ++i) {
    const Operand& input = operands.emplace_back(call.operand(i));
    if (!input.sequence) continue;
    length = require_equal(call.graph(), length, length_of(input), "sequences' lengths");
  }
  const Items captures = call.subgraph("body").captures;
  operands.insert(operands.end(), captures.begin(), captures.end());
  // If one of them is a list, the length is known.
  const auto is_list = [](const Operand& x) { return x.sequence && !x.layout; };
  if (std::ranges::any_of(std::span(operands).first(call.input_count()), is_list)) {
    std::vector<Items> outputs(call.output_count());
    for (int64_t at = 0; at < length.value(); ++at) {
      const Results items = mapped_items(call, call.graph(), at, operands);
      for (size_t i = 0; i < outputs.size(); ++i) outputs[i].push_back(items[i]);
    }
    Results results;
    for (Items& items : outputs) results.push_back(sequence_of(std::move(items)));
    return results;
  }
  const auto append = [&](Graph& graph, const Dim& at, Items outputs, const Items& outer) {
    const Results items = mapped_items(call, graph, at, outer);
    for (size_t i = 0; i < outputs.size(); ++i) {
      Operand& y = outputs[i];
      if (!y.layout) y = packed(graph, y, common_layout({sequence_of({items[i]})}).value());
      y = with_item(y, length_of(y), items[i]);
    }
    return Iteration{.carried = outputs};
  };
  return loop(call.graph(), length, 1, Items(call.output_count(), sequence_of({})), operands,
              append);
}

bool has_element(const Operand& optional) { return optional.value || optional.sequence; }

Results optional_op(const Call& call) {
  call.ignore({"type"});  // of the element that an empty one lacks
  return {call.operand(0)};
}

Results optional_has_element(const Call& call) {
  const Tensor answer =
      Tensor::of_integers({has_element(call.operand(0)) ? 1 : 0}, ElementType::Bool);
  return {constant(call.graph(), answer.reshaped({}))};
}

Results optional_get_element(const Call& call) {
  if (!has_element(call.operand(0))) invalid("the optional is empty");
  return {call.operand(0)};
}

constexpr std::string_view kConstantPosition =
    "`position` must be constant if the tensors differ in rank.";

constexpr Operator kSequenceRows[] = {
    {"ConcatFromSequence", concat_from_sequence},
    {"Optional", optional_op, "Sequences and optionals cannot be a model's inputs or outputs."},
    {"OptionalGetElement", optional_get_element},
    {"OptionalHasElement", optional_has_element},
    {"SequenceAt", sequence_at, kConstantPosition},
    {"SequenceConstruct", sequence_construct},
    {"SequenceEmpty", sequence_empty,
     "A sequence whose length is known only in a run holds tensors of one rank."},
    {"SequenceErase", sequence_erase, kConstantPosition},
    {"SequenceInsert", sequence_insert, kConstantPosition},
    {"SequenceLength", sequence_length},
    {"SequenceMap", sequence_map},
    {"SplitToSequence", split_to_sequence},
};

}  // namespace

extern const Family kSequenceOperators = {"Sequences and optionals", kSequenceRows};

}  // namespace nnplay::converter
