#include "converter/import/boundary/labels.h"

#include <algorithm>
#include <numeric>

#include <nlohmann/json.hpp>

#include "converter/base/error.h"

namespace nnplay::converter {
namespace {

/// What the numbers in a node's first output stand for.
struct Labels {
  bool are_keys;
  nlohmann::json list;
};

const std::vector<std::string>& texts_in(const OnnxOp& op, std::string_view name) {
  static const std::vector<std::string> kNone;
  const auto found = op.attributes.find(name);
  return found == op.attributes.end() ? kNone : found->second.texts;
}

bool is_string_constant(const OnnxOp& op) {
  return op.domain.empty() && op.type == "Constant" && op.attributes.contains("value_strings");
}

std::optional<Labels> labels_made_by(const OnnxOp& op) {
  if (is_string_constant(op)) return Labels{false, texts_in(op, "value_strings")};
  if (op.domain != "ai.onnx.ml") return std::nullopt;
  const bool is_zip = op.type == "ZipMap";
  const std::vector<std::string>& classes = texts_in(op, "classlabels_strings");
  if (!classes.empty()) return Labels{is_zip, classes};
  if (const auto keys = op.attributes.find("classlabels_int64s"); keys != op.attributes.end()) {
    return is_zip ? std::optional(Labels{true, keys->second.integers}) : std::nullopt;
  }
  if (op.type != "LabelEncoder" && op.type != "CategoryMapper") return std::nullopt;
  for (const char* name : {"values_strings", "classes_strings", "cats_strings"}) {
    std::vector<std::string> strings = texts_in(op, name);
    if (strings.empty()) continue;
    const std::vector<std::string>& fallback = texts_in(op, "default_string");
    strings.push_back(fallback.empty() ? "_Unused" : fallback[0]);
    return Labels{false, strings};
  }
  return std::nullopt;
}

bool casts_to_string(const OnnxOp& op) {
  constexpr int64_t kString = 8;
  const auto to = op.attributes.find("to");
  return op.domain.empty() && op.type == "Cast" && to != op.attributes.end() &&
         to->second.integers == std::vector{kString};
}

/// Whether its result is made of its first input's elements, whatever they are.
bool only_moves(const OnnxOp& op, const Labels& labels) {
  constexpr std::string_view kMovers[] = {"Expand",   "Flatten",   "Gather",   "GatherElements",
                                          "GatherND", "Reshape",   "Slice",    "Squeeze",
                                          "Tile",     "Transpose", "Unsqueeze"};
  if (op.domain.empty() && op.type == "Identity") return true;
  if (labels.are_keys) return false;
  if (op.domain == "ai.onnx.ml") return op.type == "ArrayFeatureExtractor";
  return casts_to_string(op) || (op.domain.empty() && std::ranges::count(kMovers, op.type) > 0);
}

[[noreturn]] void refuse_labels(const Node& node, const Labels& labels, std::string_view fault) {
  refuse(
      "node \"{}\" ({}): it {} {}, which nnplay can only return as outputs; cut the graph before "
      "it with --outputs, or export the model with numbers in their place",
      node.first_origin(), node.as<OnnxOp>()->type, fault, labels.are_keys ? "maps" : "strings");
}

void become(Node& node, const std::string& type, Attributes attributes) {
  OnnxOp op = *node.as<OnnxOp>();
  op.type = type;
  op.attributes = std::move(attributes);
  node.graph().redefine(node, op, std::vector(node.inputs()));
}

void follow_labels(Value source, const Labels& labels, OnnxModel& model) {
  for (std::vector<Value> pending = {source}; !pending.empty();) {
    const std::vector<Use> uses = pending.back().uses();
    pending.pop_back();
    for (const auto& [node, input] : uses) {
      const auto* op = node->as<OnnxOp>();
      if (op == nullptr) {
        const std::string key(labels.are_keys ? kMapKeysKey : kStringsKey);
        model.metadata[key + model.outputs[input].name] =
            labels.list.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
        continue;
      }
      if (input != 0 || !only_moves(*op, labels)) refuse_labels(*node, labels, "computes on");
      if (casts_to_string(*op)) become(*node, "Identity", {});
      pending.push_back(node->output());
    }
  }
}

void refuse_labels_inside(const Graph& body) {
  for (const Node* node : body.nested_nodes()) {
    const auto* op = node->as<OnnxOp>();
    // A Constant refuses its own strings, if it is ever expanded.
    if (op == nullptr || is_string_constant(*op)) continue;
    if (const auto labels = labels_made_by(*op)) {
      refuse_labels(*node, *labels, "is inside a subgraph or a function, and makes");
    }
  }
}

}  // namespace

void carry_labels(OnnxModel& model) {
  std::erase_if(model.metadata, [](const auto& entry) {
    return entry.first.starts_with(kStringsKey) || entry.first.starts_with(kMapKeysKey);
  });
  for (const auto& [name, function] : model.functions.all()) refuse_labels_inside(*function.body);
  for (Node* node : model.graph->nodes()) {
    for (const auto& subgraph : node->subgraphs) refuse_labels_inside(*subgraph);
    const auto* op = node->as<OnnxOp>();
    const std::optional<Labels> labels = op != nullptr ? labels_made_by(*op) : std::nullopt;
    if (!labels || node->output_count() == 0) continue;
    if (is_string_constant(*op)) {
      Attribute positions{.kind = Attribute::kIntegers};
      positions.integers.resize(labels->list.size());
      std::iota(positions.integers.begin(), positions.integers.end(), 0);
      become(*node, "Constant", {{"value_ints", positions}});
    }
    follow_labels(node->output(), *labels, model);
  }
}

}  // namespace nnplay::converter
