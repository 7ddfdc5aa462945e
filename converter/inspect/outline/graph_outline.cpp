// Lists the nodes of an ONNX model, with the shapes that expansion finds for them.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "converter/backend/evaluate.h"
#include "converter/import/expand_model.h"
#include "converter/ir/graph/primitives.h"
#include "nnplay/outline.hpp"

namespace nnplay::converter {
namespace {

using Axes = std::optional<std::vector<std::string>>;

/// The shapes of the ONNX tensors, by name.
class KnownShapes {
 public:
  explicit KnownShapes(const ExpandedModel& expanded) {
    for (const Value input : expanded.graph->source().outputs()) {
      const std::vector<std::string>& names = expanded.interface.inputs[input.index].axis_names;
      for (size_t axis = 0; axis < names.size(); ++axis) {
        if (!names[axis].empty()) axis_names_.emplace(input.shape()[axis], names[axis]);
      }
    }
    collect(*expanded.graph);
  }

  Axes of(const std::string& name) const {
    const auto found = shapes_.find(name);
    return found == shapes_.end() ? std::nullopt : found->second;
  }

 private:
  std::string spell(const Dim& extent) const {
    if (extent.is_constant()) return std::to_string(extent.value());
    const auto name = axis_names_.find(extent);
    return name == axis_names_.end() ? "?" : name->second;
  }

  void collect(const Graph& graph) {
    for (Node* node : graph.nodes()) {
      for (const auto& subgraph : node->subgraphs) collect(*subgraph);
      for (const Value output : node->outputs()) {
        std::vector<std::string> axes;
        for (const Dim& extent : output.shape()) axes.push_back(spell(extent));
        // Two subgraphs may use one name for different tensors.
        Axes& known = shapes_.try_emplace(node->output_name(output.index), axes).first->second;
        if (known != axes) known.reset();
      }
    }
  }

  std::unordered_map<Dim, std::string, DimHash> axis_names_;
  std::unordered_map<std::string, Axes> shapes_;
};

Axes declared_axes(const Declaration& port) {
  if (!port.shape) return std::nullopt;
  std::vector<std::string> axes;
  for (const auto& [extent, name] : *port.shape) {
    axes.push_back(extent >= 0 ? std::to_string(extent) : name.empty() ? "?" : name);
  }
  return axes;
}

template <class Entry>
std::string spell_entries(const std::vector<Entry>& entries) {
  constexpr ptrdiff_t kMostShown = 16;
  const auto end = entries.begin() + std::min(std::ssize(entries), kMostShown);
  return fmt::format("{}{}", fmt::join(entries.begin(), end, ", "),
                     end == entries.end() ? "" : ", ...");
}

std::string spell_attribute(const Attribute& attribute) {
  if (attribute.subgraph >= 0) return "a graph";
  if (attribute.tensor) return "a tensor [" + spell_entries(attribute.tensor->shape()) + "]";
  // ONNX stores them as floats, whose shortest spelling is the one that was meant.
  const std::vector<float> reals(attribute.reals.begin(), attribute.reals.end());
  return spell_entries(attribute.integers) + spell_entries(reals) + spell_entries(attribute.texts);
}

class GraphOutliner {
 public:
  GraphOutliner(const OnnxModel& model, const ExpandedModel& expanded)
      : model_(model), shapes_(expanded) {}

  GraphOutline run() {
    using enum GraphOutline::Role;
    Tensors inputs;
    for (const Declaration& port : model_.inputs) {
      inputs.push_back({port.name, declared_axes(port), outline_.nodes.size()});
      outline_.nodes.push_back({.role = Input, .name = port.name, .outputs = {inputs.back()}});
    }
    const Tensors results = add_graph(*model_.graph, inputs, {});
    for (size_t i = 0; i < results.size(); ++i) {
      outline_.nodes.push_back(
          {.role = Output, .name = model_.outputs[i].name, .inputs = {results[i]}});
    }
    return std::move(outline_);
  }

 private:
  using Tensors = std::vector<GraphOutline::Tensor>;
  using Scope = std::vector<std::string>;

  /// Returns the graph's results.
  Tensors add_graph(const Graph& graph, const Tensors& arguments, const Scope& scope) {
    std::unordered_map<Value, GraphOutline::Tensor, ValueHash> tensors;
    for (const Value input : graph.source().outputs()) tensors[input] = arguments[input.index];
    const auto inputs_of = [&](const Node& node) {
      Tensors inputs;
      for (const Value input : node.inputs()) inputs.push_back(tensors[input]);
      return inputs;
    };
    for (Node* node : graph.nodes()) {
      const auto* op = node->as<OnnxOp>();
      std::optional<size_t> index;
      if (op != nullptr && !(op->domain.empty() && op->type == "Constant")) {
        index = add_operator(*node, *op, inputs_of(*node), scope);
      }
      for (const Value output : node->outputs()) {
        const std::string& name = node->output_name(output.index);
        if (name.empty()) continue;
        tensors[output] = {name, shapes_.of(name), index};
        if (index) outline_.nodes[*index].outputs.push_back(tensors[output]);
      }
    }
    return inputs_of(graph.sink());
  }

  size_t add_operator(const Node& node, const OnnxOp& op, const Tensors& inputs,
                      const Scope& scope) {
    GraphOutline::Node added{.name = node.origins[0],
                             .op = op.domain.empty() ? op.type : op.domain + "." + op.type,
                             .scope = scope,
                             .inputs = {inputs.begin(), inputs.begin() + op.input_count}};
    for (const auto& [name, attribute] : op.attributes) {
      added.attributes[name] = spell_attribute(attribute);
      if (attribute.subgraph < 0) continue;
      const Graph& body = *node.subgraphs[attribute.subgraph];
      // A body's own inputs start as the last of the node's.
      const int own = body.source().output_count() - attribute.captures;
      Tensors arguments(std::max(own - op.input_count, 0));
      const auto own_end = inputs.begin() + op.input_count;
      arguments.insert(arguments.end(), own_end - std::min(own, op.input_count), own_end);
      const auto captures = inputs.begin() + attribute.first_capture;
      arguments.insert(arguments.end(), captures, captures + attribute.captures);
      Scope inner = scope;
      inner.push_back(name);
      const Tensors results = add_graph(body, arguments, inner);
      added.inputs.insert(added.inputs.end(), results.begin(), results.end());
    }
    std::erase_if(added.inputs, [](const auto& absent) { return absent.name.empty(); });
    std::set<const Graph*> visited;
    if (const Function* function = model_.functions.find(op)) {
      list_inlined(*function->body, visited, added.inlined);
    }
    outline_.nodes.push_back(std::move(added));
    return outline_.nodes.size() - 1;
  }

  void list_inlined(const Graph& graph, std::set<const Graph*>& visited,
                    std::vector<std::string>& names) const {
    if (!visited.insert(&graph).second) return;
    for (const Node* node : graph.nodes()) {
      const auto* op = node->as<OnnxOp>();
      if (op == nullptr) continue;
      names.push_back(node->origins[0]);
      for (const auto& subgraph : node->subgraphs) list_inlined(*subgraph, visited, names);
      if (const Function* function = model_.functions.find(*op)) {
        list_inlined(*function->body, visited, names);
      }
    }
  }

  const OnnxModel& model_;
  const KnownShapes shapes_;
  GraphOutline outline_;
};

}  // namespace
}  // namespace nnplay::converter

namespace nnplay {

GraphOutline outline_graph(const std::string& onnx_path, const ConvertOptions& options) {
  using namespace converter;
  const OnnxModel model = read_model(onnx_path, options);
  return GraphOutliner(model, expand_model(model, evaluate_on_player, options, nullptr)).run();
}

}  // namespace nnplay
