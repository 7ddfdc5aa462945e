#include "converter/import/onnx/signatures.h"

#include <algorithm>
#include <span>

#include "converter/base/error.h"
#include "converter/import/onnx/wire.h"

namespace nnplay::converter {
namespace {

/// By name, and then by opset.
constexpr Signature kSignatures[] = {
#include "converter/import/onnx/signatures.inc"
};

std::span<const Signature> versions_of(std::string_view type) {
  const auto versions = std::ranges::equal_range(kSignatures, type, {}, &Signature::name);
  return {versions.begin(), versions.end()};
}

struct AttributeRule {
  std::string_view name;
  Attribute::Kind kind;
  bool is_required;
};

std::vector<AttributeRule> attribute_rules(std::string_view words) {
  constexpr std::string_view kKindLetters = "xfistgFIS";
  std::vector<AttributeRule> rules;
  while (!words.empty()) {
    const std::string_view word = words.substr(0, words.find(' '));
    const size_t colon = word.find(':');
    rules.push_back({word.substr(0, colon),
                     static_cast<Attribute::Kind>(kKindLetters.find(word[colon + 1])),
                     word.ends_with('!')});
    words.remove_prefix(std::min(words.size(), word.size() + 1));
  }
  return rules;
}

std::string validate_attributes(const Signature& signature, const Attributes& attributes) {
  constexpr std::string_view kKinds[] = {"of a kind that cannot be given",
                                         "a number",
                                         "an integer",
                                         "a string",
                                         "a tensor",
                                         "a graph",
                                         "a list of numbers",
                                         "a list of integers",
                                         "a list of strings"};
  std::string names;
  for (const AttributeRule& rule : attribute_rules(signature.attributes)) {
    names += fmt::format("{}{}", names.empty() ? "" : ", ", rule.name);
    const auto found = attributes.find(rule.name);
    if (found == attributes.end() ? rule.is_required : found->second.kind != rule.kind) {
      return fmt::format("the attribute \"{}\" must be {}{}", rule.name,
                         found == attributes.end() ? "given, as " : "", kKinds[rule.kind]);
    }
  }
  for (const auto& [name, attribute] : attributes) {
    if (signature.kind_of(name)) continue;
    return fmt::format("there is no attribute \"{}\" at this opset; it has {}", name,
                       names.empty() ? "none" : names);
  }
  return {};
}

std::string names_of_elements(uint32_t mask) {
  std::string names;
  for (int type = 0; mask >> type != 0; ++type) {
    if ((mask >> type & 1) == 0) continue;
    names +=
        fmt::format("{}{}", names.empty() ? "" : ", ", name_of(static_cast<ElementType>(type)));
  }
  return names.empty() ? "no tensor" : names;
}

std::string validate_inputs(const Signature& signature,
                            const std::vector<std::optional<ElementType>>& inputs) {
  const size_t slots = signature.inputs.size() / 2;
  const bool repeats = signature.inputs.ends_with('+') || signature.inputs.ends_with('*');
  if (inputs.size() > slots && !repeats) {
    return fmt::format("it takes at most {} inputs at this opset, and has {}", slots,
                       inputs.size());
  }
  std::map<char, size_t> first_of_variable;
  for (size_t i = 0; i < std::max(slots, inputs.size()); ++i) {
    const std::string_view slot = signature.inputs.substr(2 * std::min(i, slots - 1), 2);
    const std::optional<ElementType> given = i < inputs.size() ? inputs[i] : std::nullopt;
    if (!given && slot[1] != '?' && (slot[1] != '*' || i < inputs.size())) {
      return fmt::format("input {} is missing", i);
    }
    if (!given || *given == ElementType::None || slot[0] == '*') continue;
    const uint32_t allowed = signature.elements[slot[0] - 'T'];
    if ((allowed >> static_cast<int>(*given) & 1) == 0) {
      return fmt::format("input {} is {}, but takes {}; add a Cast", i, name_of(*given),
                         names_of_elements(allowed));
    }
    const size_t first = first_of_variable.emplace(slot[0], i).first->second;
    if (inputs[first] != given) {
      return fmt::format("inputs {} and {} must have one type, but are {} and {}; add a Cast",
                         first, i, name_of(inputs[first].value_or(*given)), name_of(*given));
    }
  }
  return {};
}

}  // namespace

std::optional<Attribute::Kind> Signature::kind_of(std::string_view attribute) const {
  for (const AttributeRule& rule : attribute_rules(attributes)) {
    if (rule.name == attribute) return rule.kind;
  }
  return std::nullopt;
}

const Signature* find_signature(std::string_view type, int64_t opset) {
  const Signature* found = nullptr;
  for (const Signature& signature : versions_of(type)) {
    if (signature.since <= opset) found = signature.is_withdrawn ? nullptr : &signature;
  }
  return found;
}

int64_t opset_with(std::string_view type, int64_t wanted) {
  if (find_signature(type, wanted) != nullptr) return wanted;
  int64_t last = 0;
  for (const Signature& signature : versions_of(type)) {
    if (signature.since > wanted && !signature.is_withdrawn) return signature.since;
    if (signature.is_withdrawn) last = signature.since - 1;
  }
  return last;
}

std::string validate(const Signature& signature, const OnnxOp& op,
                     const std::vector<std::optional<ElementType>>& inputs, int outputs) {
  if (outputs < signature.least_outputs || outputs > signature.most_outputs) {
    const bool few = outputs < signature.least_outputs;
    return fmt::format("it has at {} {} outputs, and not {}", few ? "least" : "most",
                       few ? signature.least_outputs : signature.most_outputs, outputs);
  }
  const std::string problem = validate_inputs(signature, inputs);
  return problem.empty() ? validate_attributes(signature, op.attributes) : problem;
}

std::vector<std::string> attribute_names(const Function& function) {
  constexpr uint32_t kAttributeField = 6;  // of FunctionProto
  std::vector<std::string> names;
  Message message = message_of(function.definition);
  while (message.next(kAttributeField, protozero::pbf_wire_type::length_delimited)) {
    names.push_back(message.get_string());
  }
  for (const auto& [name, fallback] : function.defaults) names.push_back(name);
  return names;
}

}  // namespace nnplay::converter
