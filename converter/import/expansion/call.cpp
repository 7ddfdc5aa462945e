#include "converter/import/expansion/call.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "converter/import/expansion/expansion.h"
#include "converter/import/expansion/needs.h"
#include "converter/import/onnx/model.h"

namespace nnplay::converter {
namespace {

[[noreturn]] void missing(std::string_view name, const char* kind) {
  invalid("the attribute \"{}\" must be given, as {}", name, kind);
}

/// Whether an attribute means nothing to any operator: a hint on memory from before opset 6, or a
/// tool's own note, for which ONNX reserves the names that start with two underscores.
bool is_annotation(std::string_view name) {
  return name == "consumed_inputs" || name.starts_with("__");
}

bool holds_numbers(const Attribute& x) { return !x.integers.empty() || !x.reals.empty(); }

}  // namespace

ElementType computed_type(ElementType declared) {
  return is_float(declared) ? lane_of(declared) : declared;
}

Operand widened(Value value) {
  return {cast(value, computed_type(value.element())), value.element()};
}

Operand converted(Value value, ElementType declared) { return widened(cast(value, declared)); }

const std::string& Call::type() const { return op_.type; }
int64_t Call::opset() const { return op_.opset; }
bool Call::model_encodes_categories() const { return expansion_.encodes_categories; }
int Call::input_count() const { return op_.input_count; }
int Call::output_count() const { return node_.output_count(); }

bool Call::wants(int index) const {
  return index < output_count() && expansion_.wants(node_.output(index));
}

const Operand& Call::operand(int index) const {
  static const Operand kAbsent;
  reads_->inputs.insert(index);
  return index < input_count() ? operands_[index] : kAbsent;
}

Value Call::optional_input(int index) const {
  if (operand(index).sequence) invalid("input {} must be a tensor, but is a sequence", index);
  return operand(index).value;
}

Value Call::input(int index) const {
  const Value value = optional_input(index);
  if (!value) invalid("input {} is missing", index);
  return value;
}

Value Call::nonempty_input(int index) const {
  const Value value = optional_input(index);
  return value && value.shape() != Shape{0} ? value : Value{};
}

std::vector<Value> Call::inputs() const {
  std::vector<Value> values = {input(0)};
  for (int i = 1; i < input_count(); ++i) values.push_back(input(i));
  return values;
}

Tensor Call::constant_input(int index) const {
  const Value value = input(index);
  if (const std::optional<Tensor> tensor = tensor_of(value)) return *tensor;
  if (element_count(value.shape()) == 0 && is_static(value.shape())) {
    return {value.element(), values_of(value.shape()), nullptr, nullptr};
  }
  const InputNeeds needs = needs_of(value);
  const std::string cause = needs.values.empty() ? "sizes; fix them with --shape"
                                                 : fmt::format("\"{}\"; freeze that with --const",
                                                               fmt::join(needs.values, "\", \""));
  throw NeedsInputs(
      fmt::format("input {} must be known at conversion, but depends on {}", index, cause), needs);
}

std::vector<Dim> Call::dims_input(int index, const Symbol& like) const {
  return read_dims(input(index), like);
}

Value Call::list_input(int index, int64_t length) const {
  const Dim given = element_count(input(index).shape());
  require(graph_, equal(given, length), "input {} has {} entries, but needs {}",
          {index, given, length});
  return reshape(input(index), {length});
}

Dim Call::dim_input(int index, const Symbol& like) const {
  return read_dims(reshape(input(index), {}), like)[0];
}

const Attribute* Call::find(std::string_view name) const {
  const auto found = op_.attributes.find(name);
  if (found == op_.attributes.end()) return nullptr;
  reads_->attributes.insert(&found->second);
  return &found->second;
}

bool Call::has(std::string_view name) const { return find(name) != nullptr; }

int64_t Call::integer(std::string_view name, std::optional<int64_t> fallback) const {
  if (!has(name) && fallback) return *fallback;
  if (!has(name) || find(name)->integers.size() != 1) missing(name, "an integer");
  return find(name)->integers[0];
}

float Call::real(std::string_view name, std::optional<float> fallback) const {
  if (!has(name) && fallback) return *fallback;
  if (reals(name).size() != 1) missing(name, "a number");
  return static_cast<float>(reals(name)[0]);
}

std::string Call::text(std::string_view name, const char* fallback) const {
  if (!has(name) && fallback != nullptr) return fallback;
  if (texts(name).size() != 1) missing(name, "a string");
  return texts(name)[0];
}

int Call::choice(std::string_view name, std::initializer_list<std::string_view> choices) const {
  const std::string given = text(name, "");
  if (given.empty()) return 0;
  const auto* const found = std::find(choices.begin(), choices.end(), given);
  if (found != choices.end()) return static_cast<int>(found - choices.begin());
  std::string list;
  for (const std::string_view choice : choices) {
    list += list.empty() ? "" : choice == choices.end()[-1] ? " or " : ", ";
    list += choice;
  }
  refuse("{} \"{}\" is unknown; use {}", name, given, list);
}

std::vector<int64_t> Call::integers(std::string_view name) const {
  const Attribute* attribute = find(name);
  if (attribute == nullptr) return {};
  if (!attribute->reals.empty() || !attribute->texts.empty() || attribute->tensor) {
    missing(name, "integers");
  }
  return attribute->integers;
}

std::vector<double> Call::reals(std::string_view name) const {
  const Attribute* attribute = find(name);
  if (attribute == nullptr) return {};
  if (!attribute->texts.empty() || attribute->tensor) missing(name, "numbers");
  if (!attribute->reals.empty()) return attribute->reals;
  return {attribute->integers.begin(), attribute->integers.end()};
}

std::vector<std::string> Call::texts(std::string_view name) const {
  const Attribute* attribute = find(name);
  if (attribute == nullptr) return {};
  if (holds_numbers(*attribute) || attribute->tensor) missing(name, "a string");
  return attribute->texts;
}

std::optional<Tensor> Call::tensor(std::string_view name) const {
  const Attribute* attribute = find(name);
  if (attribute == nullptr) return std::nullopt;
  if (holds_numbers(*attribute) || !attribute->texts.empty()) missing(name, "a tensor");
  return attribute->tensor;
}

ElementType Call::element_type(std::string_view name, std::optional<ElementType> fallback) const {
  if (fallback && integer(name, 0) == 0) return *fallback;
  return element_type_of(integer(name));
}

std::optional<std::vector<int64_t>> Call::integers_or_input(std::string_view name,
                                                            int index) const {
  if (optional_input(index)) return constant_input(index).integers();
  return has(name) ? std::optional(integers(name)) : std::nullopt;
}

std::optional<std::vector<Dim>> Call::dims_or_input(std::string_view name, int index,
                                                    int64_t length) const {
  if (nonempty_input(index)) return read_dims(list_input(index, length));
  return has(name) ? std::optional(shape_of(integers(name))) : std::nullopt;
}

void Call::ignore(std::initializer_list<std::string_view> names) const {
  for (const std::string_view name : names) find(name);
}

void Call::require_default(std::string_view name, float value) const {
  if (real(name, value) == value) return;
  refuse("the attribute \"{}\" is {}, and only {} is supported; export the model without it", name,
         real(name), value);
}

void Call::refuse_unread() const {
  for (const auto& [name, attribute] : op_.attributes) {
    if (reads_->attributes.contains(&attribute) || is_annotation(name)) continue;
    refuse(
        "the attribute \"{}\" is unknown or not supported here, and may change the result; export "
        "the model without it",
        name);
  }
  for (int i = 0; i < input_count(); ++i) {
    const Operand& x = operands_[i];
    const bool is_given = x.sequence || (x.value && x.value.shape() != Shape{0});
    if (!is_given || reads_->inputs.contains(i)) continue;
    const Value input = node_.input(i);
    refuse(
        "input {} (\"{}\") is unknown or not supported here, and may change the result; export the "
        "model without it",
        i, input.node->output_name(input.index));
  }
}

Call Call::with_input(int index, Operand operand) const {
  Call changed = *this;
  changed.operands_.at(index) = std::move(operand);
  return changed;
}

Call::Subgraph Call::subgraph(std::string_view name) const {
  const Attribute* attribute = find(name);
  if (attribute == nullptr || attribute->subgraph < 0) missing(name, "a graph");
  const auto first = operands_.begin() + attribute->first_capture;
  return {*node_.subgraphs[attribute->subgraph], {first, first + attribute->captures}};
}

}  // namespace nnplay::converter
