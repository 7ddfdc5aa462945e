// Sequences and optionals. They exist only at conversion, as lists of tensors, and cost nothing.
#include <algorithm>
#include <numeric>

#include "converter/import/expansion/expansion.h"

namespace nnplay::converter {
namespace {

using Items = std::vector<Operand>;

Operand sequence_of(Items items) {
  Operand operand;
  operand.sequence = std::make_shared<const Items>(std::move(items));
  return operand;
}

const Items& sequence_input(const Call& call, int index) {
  if (!call.operand(index).sequence) invalid("input {} must be a sequence", index);
  return *call.operand(index).sequence;
}

/// A position from -size up to `last`, counted from the front.
int64_t position_input(const Call& call, int index, int64_t size, int64_t last) {
  int64_t position = last;
  if (call.optional_input(index)) {
    const std::vector<int64_t> given = call.constant_input(index).integers();
    if (given.size() != 1) invalid("a position must be one number");
    position = given[0];
  }
  if (position < -size || position > last) {
    invalid("position {} is outside a sequence of {}", position, size);
  }
  return position < 0 ? position + size : position;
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
  Items items = sequence_input(call, 0);
  const int64_t position = position_input(call, 2, std::ssize(items), std::ssize(items));
  items.emplace(items.begin() + position, call.input(1), call.operand(1).declared);
  return {sequence_of(items)};
}

Results sequence_erase(const Call& call) {
  Items items = sequence_input(call, 0);
  items.erase(items.begin() + position_input(call, 1, std::ssize(items), std::ssize(items) - 1));
  return {sequence_of(items)};
}

Results sequence_at(const Call& call) {
  const Items& items = sequence_input(call, 0);
  const auto like_first = [&](const Operand& x) { return x.value.type() == items[0].value.type(); };
  if (!is_constant(call.input(1)) && !items.empty() &&
      std::all_of(items.begin(), items.end(), like_first)) {
    return {Operand(take(joined_items(items, 0, true), reshape(call.input(1), {}), 0),
                    items[0].declared)};
  }
  return {items[position_input(call, 1, std::ssize(items), std::ssize(items) - 1)]};
}

Results sequence_length(const Call& call) {
  return {reshape(dims(call.graph(), {std::ssize(sequence_input(call, 0))}), {})};
}

Results split_to_sequence(const Call& call) {
  constexpr int64_t kLongestSequence = 1 << 16;
  const Value x = call.input(0);
  const int64_t axis = call.integer("axis", 0);
  const Dim& extent = x.extent(axis);
  const Value split = call.optional_input(1);
  const bool keeps_axis = call.flag("keepdims", true) || split;
  Shape sizes;
  if (split && split.rank() > 0) {
    sizes = call.dims_input(1);
    require_equal(call.graph(), std::accumulate(sizes.begin(), sizes.end(), Dim(0)), extent,
                  "sum of the parts and the extent to split");
  } else {
    const int64_t each = split ? call.constant_input(1).integer(0) : 1;
    if (each < 1) invalid("the parts cannot have size {}", each);
    const int64_t count = values_of({ceil_div(extent, each)})[0];
    if (count > kLongestSequence) {
      refuse("a sequence may have {} tensors, and not {}; use Scan", kLongestSequence, count);
    }
    for (int64_t i = 0; i < count; ++i) sizes.push_back(min(each, extent - i * each));
  }
  Items items;
  Dim start = 0;
  for (const Dim& size : sizes) {
    const Value part = slice(x, axis, start, size);
    items.emplace_back(keeps_axis ? part : squeeze(part, {axis}), call.operand(0).declared);
    start += size;
  }
  return {sequence_of(items)};
}

Results concat_from_sequence(const Call& call) {
  const Items& items = sequence_input(call, 0);
  const Value whole = joined_items(items, call.integer("axis"), call.flag("new_axis"));
  return {Operand(whole, items[0].declared)};
}

Results sequence_map(const Call& call) {
  const Call::Subgraph body = call.subgraph("body");
  const size_t length = sequence_input(call, 0).size();
  for (int i = 1; i < call.input_count(); ++i) {
    const Operand& input = call.operand(i);
    if (input.sequence && input.sequence->size() != length) {
      invalid("the sequences' lengths differ");
    }
  }
  std::vector<Items> outputs(call.output_count());
  for (size_t at = 0; at < length; ++at) {
    Items inputs;
    for (int i = 0; i < call.input_count(); ++i) {
      const Operand& input = call.operand(i);
      inputs.push_back(input.sequence ? (*input.sequence)[at] : input);
    }
    inputs.insert(inputs.end(), body.captures.begin(), body.captures.end());
    const Results results = call.expansion().expand(body.body, call.graph(), inputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (i >= results.size() || !results[i].value)
        invalid("its body must return a tensor for each output");
      outputs[i].push_back(results[i]);
    }
  }
  Results results;
  for (Items& items : outputs) results.push_back(sequence_of(std::move(items)));
  return results;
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

constexpr std::string_view kConstantPosition = "`position` must be constant.";

constexpr Operator kSequenceRows[] = {
    {"ConcatFromSequence", concat_from_sequence},
    {"Optional", optional_op, "Sequences and optionals cannot be a model's inputs or outputs."},
    {"OptionalGetElement", optional_get_element},
    {"OptionalHasElement", optional_has_element},
    {"SequenceAt", sequence_at, "`position` must be constant if the tensors' shapes differ."},
    {"SequenceConstruct", sequence_construct},
    {"SequenceEmpty", sequence_empty},
    {"SequenceErase", sequence_erase, kConstantPosition},
    {"SequenceInsert", sequence_insert, kConstantPosition},
    {"SequenceLength", sequence_length},
    {"SequenceMap", sequence_map},
    {"SplitToSequence", split_to_sequence, "The number of parts must be known at conversion."},
};

}  // namespace

extern const Family kSequenceOperators = {"Sequences and optionals", kSequenceRows};

}  // namespace nnplay::converter
