// Between Graph::Attribute and the converter's.
#include <algorithm>
#include <variant>

#include <fmt/ranges.h>

#include "converter/authoring/handles.h"
#include "converter/authoring/validation.h"
#include "converter/base/error.h"
#include "converter/import/expansion/external.h"
#include "converter/import/onnx/signatures.h"

namespace nnplay::converter {
namespace {

struct AttributeMaker {
  Attribute operator()(int64_t x) const { return {.kind = Attribute::kInteger, .integers = {x}}; }
  Attribute operator()(float x) const { return {.kind = Attribute::kReal, .reals = {x}}; }
  Attribute operator()(const std::string& x) const {
    return {.kind = Attribute::kText, .texts = {x}};
  }
  Attribute operator()(const std::vector<int64_t>& x) const {
    return {.kind = Attribute::kIntegers, .integers = x};
  }
  Attribute operator()(const std::vector<float>& x) const {
    return {.kind = Attribute::kReals, .reals = {x.begin(), x.end()}};
  }
  Attribute operator()(const std::vector<std::string>& x) const {
    return {.kind = Attribute::kTexts, .texts = x};
  }
  Attribute operator()(const Array& x) const {
    return {.kind = Attribute::kTensor, .tensor = tensor_from(x)};
  }
  Attribute operator()(const PublicGraph::Subgraph& /*x*/) const {
    return {.kind = Attribute::kGraph};
  }
};

/// `alpha=1` is a number, `axes=0` a list, and `[]` a list of anything.
void widen_to(Attribute::Kind wanted, Attribute& attribute) {
  const bool is_single = attribute.kind < Attribute::kReals;
  if (attribute.kind == Attribute::kTensor || attribute.kind == Attribute::kGraph) return;
  if (wanted == Attribute::kReals || (wanted == Attribute::kReal && is_single)) {
    if (!attribute.texts.empty()) return;
    for (const int64_t x : std::exchange(attribute.integers, {})) {
      attribute.reals.push_back(static_cast<float>(x));
    }
    attribute.kind = wanted;
  }
  if (attribute.reals.empty() && ((wanted == Attribute::kIntegers && attribute.texts.empty()) ||
                                  (wanted == Attribute::kTexts && attribute.integers.empty()))) {
    attribute.kind = wanted;
  }
}

std::optional<PublicGraph::Attribute> public_attribute(const Attribute& attribute) {
  std::vector<float> reals(attribute.reals.begin(), attribute.reals.end());
  switch (attribute.kind) {
    case Attribute::kReal: return reals.at(0);
    case Attribute::kInteger: return attribute.integers.at(0);
    case Attribute::kText: return attribute.texts.at(0);
    case Attribute::kReals: return reals;
    case Attribute::kIntegers: return attribute.integers;
    case Attribute::kTexts: return attribute.texts;
    default: break;
  }
  if (attribute.tensor) return array_of(*attribute.tensor);
  return std::nullopt;
}

/// A call would ignore a misspelt attribute, and use the default of the one that was meant.
void check_function_takes(const OnnxModel& model, const OnnxOp& op, const std::string& attribute) {
  const Function* function = model.functions.find(op);
  if (function == nullptr || layer_for(model, op) != nullptr) return;
  const std::vector<std::string> names = attribute_names(*function);
  if (std::ranges::count(names, attribute) > 0) return;
  refuse("the function {} has no attribute \"{}\"; it has {}", op.type, attribute,
         names.empty() ? "none" : fmt::format("{}", fmt::join(names, ", ")));
}

}  // namespace

void Handles::set_attribute(Definition& definition, const std::string& name,
                            const PublicGraph::Attribute& given, UserOperators& brought) const {
  if (name.empty()) refuse("an attribute's name cannot be empty");
  OnnxOp& op = definition.op;
  check_function_takes(edited->model, op, name);
  Attribute attribute = std::visit(AttributeMaker{}, given.value);
  definition.bodies.erase(name);
  if (const auto* subgraph = std::get_if<PublicGraph::Subgraph>(&given.value)) {
    attribute = set_subgraph(definition.bodies[name], *subgraph);
    brought.add_those_of(of(subgraph->body)->model);
  }
  const Signature* signature = op.domain.empty() ? find_signature(op.type, op.opset) : nullptr;
  if (const Function* function = edited->model.functions.find(op)) {
    widen_to(kind_taken_by(*function, name), attribute);
  } else if (signature != nullptr) {
    widen_to(signature->kind_of(name).value_or(attribute.kind), attribute);
  }
  op.attributes[name] = std::move(attribute);
}

Attribute Handles::set_subgraph(Definition::Body& body, const PublicGraph::Subgraph& given) const {
  const OnnxModel copy = needed_part(of(given.body)->model);
  if (given.captures.size() > copy.inputs.size()) {
    refuse("a subgraph captures {} values, but has only {} inputs to take them",
           given.captures.size(), copy.inputs.size());
  }
  body = {copy.graph, open(given.captures)};
  auto input = copy.inputs.end() - std::ssize(given.captures);
  for (const PublicGraph::Value& capture : given.captures) {
    if (!declarations_agree(*input, edited->types().declare(open(capture), input->name))) {
      refuse(
          "the subgraph's input \"{}\" must have the type and shape of \"{}\", which it captures",
          input->name, capture.name());
    }
    ++input;
  }
  return {.kind = Attribute::kGraph,
          .inputs = {copy.inputs.begin(), copy.inputs.end() - std::ssize(given.captures)},
          .outputs = copy.outputs};
}

PublicGraph::Attributes Handles::attributes_of(const Node& node) const {
  PublicGraph::Attributes attributes;
  if (!node.as<OnnxOp>()) return attributes;
  const Definition definition(node);
  for (const auto& [name, attribute] : definition.op.attributes) {
    if (definition.bodies.contains(name)) {
      attributes.emplace(name, subgraph_of(attribute, definition.bodies.at(name)));
    } else if (const auto plain = public_attribute(attribute)) {
      attributes.emplace(name, *plain);
    }
  }
  return attributes;
}

PublicGraph::Subgraph Handles::subgraph_of(const Attribute& attribute,
                                           const Definition::Body& body) const {
  OnnxModel model{.graph = copy_graph(*body.graph).graph,
                  .inputs = attribute.inputs,
                  .outputs = attribute.outputs,
                  .functions = edited->model.functions,
                  .layers = edited->model.layers,
                  .opsets = edited->model.opsets};
  for (const Value capture : body.captures) {
    const int index = static_cast<int>(model.inputs.size());
    model.inputs.push_back(
        edited->types().declare(capture, model.graph->source().output_name(index)));
  }
  PublicGraph::Subgraph subgraph{{}, wrap(body.captures)};
  subgraph.body.model_ = std::make_shared<EditedModel>(std::move(model), edited->opset);
  return subgraph;
}

}  // namespace nnplay::converter
