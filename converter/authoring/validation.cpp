#include "converter/authoring/validation.h"

#include <algorithm>
#include <map>

#include "converter/base/error.h"

namespace nnplay::converter {
namespace {

/// A letter for each input: L is a list, S a scalar, N a scalar or a list of one, and `.` anything.
std::string_view forms_of_inputs(std::string_view type) {
  static const std::map<std::string_view, std::string_view> kForms = {
      {"AffineGrid", ".L"},     {"BatchNormalization", ".LLLL"},
      {"CenterCropPad", ".L"},  {"Clip", ".NN"},
      {"Col2Im", ".LL"},        {"Compress", ".L"},
      {"ConstantOfShape", "L"}, {"Conv", "..L"},
      {"ConvTranspose", "..L"}, {"CumSum", ".N"},
      {"DFT", ".SS"},           {"Dropout", ".SS"},
      {"Expand", ".L"},         {"InstanceNormalization", ".LL"},
      {"MaxUnpool", "..L"},     {"MelWeightMatrix", "SSSSS"},
      {"OneHot", ".NL"},        {"Pad", ".LNL"},
      {"Range", "SSS"},         {"Reshape", ".L"},
      {"Resize", ".LLL"},       {"ReverseSequence", ".L"},
      {"RoiAlign", "..L"},      {"STFT", ".SLS"},
      {"Slice", ".LLLL"},       {"Split", ".L"},
      {"Squeeze", ".L"},        {"Tile", ".L"},
      {"TopK", ".L"},           {"Trilu", ".N"},
      {"Unsqueeze", ".L"},      {"Upsample", ".L"},
  };
  if (type.starts_with("Reduce")) return ".L";
  if (type.ends_with("Window")) return "S";
  return kForms.contains(type) ? kForms.at(type) : "";
}

std::string validate_ranks(const OnnxOp& op, const std::vector<const Shape*>& shapes) {
  const std::string_view forms = forms_of_inputs(op.type);
  for (size_t i = 0; i < std::min(forms.size(), shapes.size()); ++i) {
    if (shapes[i] == nullptr) continue;
    const Shape& shape = *shapes[i];
    const bool may_be_one = shape.size() == 1 && (!shape[0].is_constant() || shape[0] == 1);
    if (forms[i] == 'L' && shape.size() != 1) {
      return fmt::format("input {} must be a list, such as [1], but has rank {}", i, shape.size());
    }
    if (!shape.empty() && (forms[i] == 'S' || (forms[i] == 'N' && !may_be_one))) {
      return fmt::format("input {} must be a scalar, but has rank {}", i, shape.size());
    }
  }
  return {};
}

/// A conversion lets an If's branches differ, and asks which is taken.
std::string validate_branches(const OnnxOp& op) {
  const auto first = op.attributes.find("then_branch");
  const auto second = op.attributes.find("else_branch");
  if (first == op.attributes.end() || second == op.attributes.end()) return {};
  const std::vector<Declaration>& xs = first->second.outputs;
  const std::vector<Declaration>& ys = second->second.outputs;
  for (size_t i = 0; i < std::min(xs.size(), ys.size()); ++i) {
    if (xs[i].kind == "tensor" && ys[i].kind == "tensor" && xs[i].onnx_type != ys[i].onnx_type) {
      return fmt::format("its branches give output {} different types; add a Cast", i);
    }
  }
  return {};
}

/// The kind of an attribute in the graph that stands for the call's attribute `name`.
Attribute::Kind kind_of_reference(const Graph& graph, const std::string& name) {
  for (const Node* node : graph.nested_nodes()) {
    const auto* op = node->as<OnnxOp>();
    if (op == nullptr) continue;
    for (const auto& [key, attribute] : op->attributes) {
      if (attribute.reference == name) return attribute.kind;
    }
  }
  return Attribute::kUnknown;
}

}  // namespace

std::string validate_form(const Node& node, const std::vector<const Shape*>& shapes) {
  const OnnxOp& op = *node.as<OnnxOp>();
  if (op.type == "If") return validate_branches(op);
  if (op.type == "Split" && op.opset >= 18 &&
      op.attributes.contains("num_outputs") == static_cast<bool>(node.input(1))) {
    return "it takes either the sizes as input 1, or the attribute \"num_outputs\"";
  }
  if (op.type == "ConstantOfShape" && op.attributes.contains("value")) {
    const std::optional<Tensor>& value = op.attributes.at("value").tensor;
    if (value && value->shape().size() != 1) return "the attribute \"value\" must have rank 1";
  }
  // An old BatchNormalization with `spatial=0` has statistics of any rank.
  return op.attributes.contains("spatial") ? "" : validate_ranks(op, shapes);
}

Attribute::Kind kind_taken_by(const Function& function, const std::string& attribute) {
  const auto fallback = function.defaults.find(attribute);
  return fallback != function.defaults.end() ? fallback->second.kind
                                             : kind_of_reference(*function.body, attribute);
}

std::string validate_call(const Function& function, const OnnxOp& call) {
  constexpr std::string_view kKinds[] = {"",      "FLOAT",  "INT",  "STRING", "TENSOR",
                                         "GRAPH", "FLOATS", "INTS", "STRINGS"};
  for (const auto& [name, given] : call.attributes) {
    const Attribute::Kind wanted = kind_taken_by(function, name);
    if (wanted == given.kind || wanted == Attribute::kUnknown || wanted > Attribute::kTexts)
      continue;
    return fmt::format("the function takes the attribute \"{}\" as {}", name, kKinds[wanted]);
  }
  return {};
}

}  // namespace nnplay::converter
