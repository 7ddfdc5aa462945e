// nnplay::Graph, which opens its handles and hands the work to an EditedModel.
#include <algorithm>

#include "converter/authoring/handles.h"
#include "converter/base/error.h"
#include "converter/import/expansion/external.h"
#include "converter/import/expansion/placement.h"
#include "converter/import/expansion/registry.h"
#include "converter/import/onnx/encoder.h"
#include "converter/import/onnx/model_writer.h"
#include "converter/import/onnx/signatures.h"
#include "nnplay/layer.h"

namespace nnplay {
namespace converter {
namespace {

/// As the signatures allow an operator that repeats its output.
constexpr int kMostNodeOutputs = 1 << 20;

std::shared_ptr<EditedModel> start_editing(OnnxModel model) {
  const int64_t own = model.opsets.emplace("", PublicGraph::kDefaultOpset).first->second;
  return std::make_shared<EditedModel>(std::move(model), std::max(own, PublicGraph::kDefaultOpset));
}

OnnxModel empty_model() {
  return {.graph = std::make_shared<Graph>(nullptr),
          .description = Encoder().text(2, "nnplay").text(3, nnp_version()).str()};
}

void check_known_opset(int64_t opset) {
  if (opset >= kOldestOpset && opset <= kNewestOpset) return;
  refuse("there is no opset {} in nnplay, which knows {} to {}", opset, kOldestOpset, kNewestOpset);
}

/// The version of another domain that the model's nodes or its layers have.
int64_t version_in_use(const EditedModel& edited, const OnnxOp& op) {
  for (const Node* node = &edited.graph().sink(); node != nullptr; node = node->previous()) {
    const auto* other = node->as<OnnxOp>();
    if (other != nullptr && other->domain == op.domain) return other->opset;
  }
  if (edited.model.opsets.contains(op.domain)) return edited.model.opsets.at(op.domain);
  const OnnxOp latest{.domain = op.domain, .type = op.type, .opset = kUnbounded};
  const nnp_layer* layer = layer_for(edited.model, latest);
  return layer != nullptr ? layer->version : 1;
}

OnnxOp new_operator(const EditedModel& edited, const std::string& type,
                    const PublicGraph::NodeOptions& options) {
  OnnxOp op{.domain = options.domain == "ai.onnx" ? "" : options.domain,
            .type = type,
            .opset = options.opset};
  if (type.empty() || op.opset < 0) refuse("a node needs an operator, and an opset above 0");
  if (!op.domain.empty()) {
    if (op.opset == 0) op.opset = version_in_use(edited, op);
    return op;
  }
  const int64_t nearest = opset_with(type, op.opset != 0 ? op.opset : edited.opset);
  if (op.opset == 0) op.opset = nearest != 0 ? nearest : edited.opset;
  check_known_opset(op.opset);
  if (nearest == op.opset || edited.model.functions.find(op) != nullptr ||
      layer_for(edited.model, op) != nullptr) {
    return op;
  }
  if (nearest != 0) refuse("opset {} has no operator {}; opset {} has", op.opset, type, nearest);
  if (find_operator("", type) == nullptr) {
    refuse("ONNX has no operator \"{}\"; check its spelling, or give its domain", type);
  }
  return op;
}

Declaration declaration_of(const std::string& name, const PublicGraph::Type& type) {
  if (std::ssize(type.shape) > kMaxRank) {
    refuse("\"{}\" has rank {}, and the limit is {}", name, type.shape.size(), kMaxRank);
  }
  std::vector<Declaration::Axis> shape;
  std::vector<int64_t> fixed;
  for (const auto& [extent, axis_name] : type.shape) {
    shape.push_back({std::max<int64_t>(extent, -1), extent < 0 ? axis_name : ""});
    if (extent >= 0) fixed.push_back(extent);
  }
  checked_count(fixed);
  return {name, "tensor", static_cast<int32_t>(element_type_of(type.element)), shape};
}

int output_index(const OnnxModel& model, const std::string& name) {
  const auto found = std::ranges::find(model.outputs, name, &Declaration::name);
  if (found == model.outputs.end()) refuse("the graph has no output \"{}\"", name);
  return static_cast<int>(found - model.outputs.begin());
}

/// From opset 18 on, a Split without sizes must repeat how many outputs it has.
void count_parts(Definition& definition, int outputs) {
  OnnxOp& op = definition.op;
  if (!op.domain.empty() || op.type != "Split" || op.opset < 18) return;
  if (definition.inputs.size() > 1 && definition.inputs[1]) return;
  op.attributes.emplace("num_outputs",
                        Attribute{.kind = Attribute::kInteger, .integers = {outputs}});
}

Use input_of(Node& node, int input) {
  if (input < 0 || !node.input(input)) {
    refuse("node \"{}\" has no edge at input {}", EditedModel::node_name(node), input);
  }
  return {&node, input};
}

/// `node`, and all that it is computed from, but for those before `first`.
std::unordered_set<const Node*> ancestry_of(const Node& node, const Node& first) {
  std::unordered_set<const Node*> ancestors = {&node};
  for (std::vector<const Node*> pending = {&node}; !pending.empty();) {
    const Node* next = pending.back();
    pending.pop_back();
    for (const Value input : next->inputs()) {
      if (input && !input.node->precedes(first) && ancestors.insert(input.node).second)
        pending.push_back(input.node);
    }
  }
  return ancestors;
}

OnnxSource source_of(const Handles& graph) {
  return OnnxSource(std::shared_ptr<const OnnxModel>(graph.edited, &graph->model));
}

/// The model, with the outputs' types that it leaves out and ONNX's checker asks for.
OnnxModel fully_declared(EditedModel& edited) {
  OnnxModel model = edited.model;
  for (size_t i = 0; i < model.outputs.size(); ++i) {
    Declaration& output = model.outputs[i];
    if (output.shape || !output.other_type.empty()) continue;
    Declaration known = edited.types().declare(edited.graph().sink().input(i), output.name);
    if (known.shape) output = std::move(known);
  }
  return model;
}

OnnxModel model_to_save(EditedModel& edited) {
  OnnxModel model = fully_declared(edited);
  for (size_t i = 0; i < model.outputs.size(); ++i) {
    if (!model.outputs[i].kind.empty()) continue;
    refuse("ONNX needs the type of output \"{}\"; give it to add_output. It is unknown because {}",
           model.outputs[i].name, edited.types().fault(edited.graph().sink().input(i)));
  }
  return model;
}

KnownTypes known_types(const Handles& graph) {
  return [graph] { return graph->types().all(); };
}

}  // namespace

}  // namespace converter

using converter::Definition;
using converter::Handles;
using converter::refuse;
using converter::UserOperators;

Graph::Graph() : model_(converter::start_editing(converter::empty_model())) {}

Graph::Graph(const OnnxSource& onnx)
    : model_(converter::start_editing(converter::read_onnx_to_edit(onnx))) {}

Graph::Graph(const Graph& other) {
  converter::OnnxModel model = Handles::of(other)->model;
  model.graph = converter::copy_graph(*model.graph).graph;
  model_ = std::make_shared<converter::EditedModel>(std::move(model), other.opset());
}

Graph& Graph::operator=(const Graph& other) {
  if (this != &other) *this = Graph(other);
  return *this;
}

// ---- Walking ----

Graph::Node Graph::source() const {
  const Handles self = Handles::of(*this);
  return self.wrap(self->graph().source());
}

Graph::Node Graph::sink() const {
  const Handles self = Handles::of(*this);
  return self.wrap(self->graph().sink());
}

std::vector<Graph::Node> Graph::nodes() const {
  const Handles self = Handles::of(*this);
  return self.wrap(self->graph().nodes());
}

std::vector<Graph::Value> Graph::inputs() const { return source().outputs(); }
std::vector<Graph::Value> Graph::outputs() const { return sink().inputs(); }

std::vector<std::string> Graph::output_names() const {
  const Handles self = Handles::of(*this);
  std::vector<std::string> names(self->model.outputs.size());
  std::ranges::transform(self->model.outputs, names.begin(), &converter::Declaration::name);
  return names;
}

Graph::Node Graph::node(const std::string& name) const {
  const Handles self = Handles::of(*this);
  converter::Node* found = self->find_node(name);
  if (found == nullptr) refuse("the graph has no node \"{}\"", name);
  return self.wrap(*found);
}

Graph::Value Graph::value(const std::string& name) const {
  const Handles self = Handles::of(*this);
  const converter::Value found = self->find_value(name);
  if (!found) refuse("the graph has no value \"{}\"", name);
  return self.wrap(found);
}

// ---- Inputs, outputs and constants ----

Graph::Value Graph::add_input(const std::string& name, const Type& type) {
  const Handles self = Handles::of(*this);
  return self.wrap(self->add_input(converter::declaration_of(name, type)));
}

void Graph::remove_input(const Value& input) {
  const Handles self = Handles::of(*this);
  self->remove_input(self.open(input));
}

void Graph::add_output(const Value& value, const std::string& name) {
  const Handles self = Handles::of(*this);
  self->add_output(self.open(value), {.name = name});
}

void Graph::add_output(const Value& value, const std::string& name, const Type& type) {
  const Handles self = Handles::of(*this);
  self->add_output(self.open(value), converter::declaration_of(name, type));
}

void Graph::remove_output(const std::string& name) {
  const Handles self = Handles::of(*this);
  self->remove_output(converter::output_index(self->model, name));
}

void Graph::rename_output(const std::string& name, const std::string& new_name) {
  const Handles self = Handles::of(*this);
  self->rename_output(converter::output_index(self->model, name), new_name);
}

Graph::Value Graph::add_constant(const Array& array, const std::string& name) {
  const Handles self = Handles::of(*this);
  return self.wrap(self->add_constant(converter::tensor_from(array), name));
}

void Graph::rename(const Value& value, const std::string& name) {
  const Handles self = Handles::of(*this);
  self->rename(self.open(value), name);
}

// ---- Nodes ----

Graph::Node Graph::add_node(const std::string& op, const std::vector<Value>& inputs) {
  return add_node(op, inputs, {}, {});
}

Graph::Node Graph::add_node(const std::string& op, const std::vector<Value>& inputs,
                            const Attributes& attributes) {
  return add_node(op, inputs, attributes, {});
}

Graph::Node Graph::add_node(const std::string& op, const std::vector<Value>& inputs,
                            const Attributes& attributes, const NodeOptions& options) {
  const Handles self = Handles::of(*this);
  if (options.outputs < 1 || options.outputs > converter::kMostNodeOutputs) {
    refuse("a node cannot have {} outputs", options.outputs);
  }
  Definition definition;
  definition.op = converter::new_operator(*model_, op, options);
  definition.inputs = self.open(inputs);
  UserOperators brought;
  for (const auto& [name, given] : attributes) self.set_attribute(definition, name, given, brought);
  converter::count_parts(definition, options.outputs);
  Node added;
  self->with_operators(brought, [&] {
    added = self.wrap(self->add_node(definition, options.outputs, options.name));
  });
  return added;
}

Graph::Node Graph::copy_node(const Node& node) { return copy_node(node, node.inputs()); }

Graph::Node Graph::copy_node(const Node& node, const std::vector<Value>& inputs) {
  const Handles self = Handles::of(*this);
  const Handles other = Handles::of(node);
  if (const auto* constant = other.open(node).as<converter::Constant>()) {
    if (!inputs.empty()) refuse("a Constant node has no inputs");
    return self.wrap(*self->add_constant(constant->tensor, "").node);
  }
  const converter::Node& original = other.open_operator(node, "copies");
  Definition definition(original, self.open(inputs));
  definition.inherit_width(original);
  UserOperators brought;
  if (!original.subgraphs.empty() || other->model.functions.find(definition.op) != nullptr ||
      converter::layer_for(other->model, definition.op) != nullptr) {
    brought.add_those_of(other->model);
  }
  Node added;
  self->with_operators(
      brought, [&] { added = self.wrap(self->add_node(definition, original.output_count(), "")); });
  return added;
}

void Graph::remove_node(const Node& node) {
  const Handles self = Handles::of(*this);
  self->remove_node(self.open(node));
  self->trim_types();
}

size_t Graph::prune() {
  const Handles self = Handles::of(*this);
  const auto needed = converter::ancestry_of(self->graph().sink(), self->graph().source());
  std::vector<converter::Node*> unused = self->graph().nodes();
  std::erase_if(unused, [&](const converter::Node* node) { return needed.contains(node); });
  std::ranges::reverse(unused);
  for (converter::Node* node : unused) self->remove_node(*node);
  self->trim_types();
  return unused.size();
}

void Graph::set_attribute(const Node& node, const std::string& name, const Attribute& attribute) {
  const Handles self = Handles::of(*this);
  converter::Node& edited = self.open_operator(node, "attributes");
  Definition definition(edited);
  UserOperators brought;
  self.set_attribute(definition, name, attribute, brought);
  self->with_operators(brought, [&] { self->redefine(edited, definition); });
}

void Graph::remove_attribute(const Node& node, const std::string& name) {
  const Handles self = Handles::of(*this);
  converter::Node& edited = self.open_operator(node, "attributes");
  Definition definition(edited);
  if (definition.op.attributes.erase(name) == 0) {
    refuse("node \"{}\" has no attribute \"{}\"", node.name(), name);
  }
  definition.bodies.erase(name);
  self->redefine(edited, definition);
}

void Graph::place(const Node& node, std::optional<Backend> backend) {
  converter::Node& edited = Handles::of(*this).open_operator(node, "back end");
  Definition definition(edited);
  converter::set_own_placement(definition.op, backend);
  definition.apply_to(edited);
}

// ---- Edges ----

void Graph::add_edge(const Value& from, const Node& to, int input) {
  const Handles self = Handles::of(*this);
  if (input >= 0 && self.open(to).input(input)) {
    refuse("input {} of node \"{}\" has an edge already; use update_edge", input, to.name());
  }
  if (to == sink() && input == std::ssize(outputs())) return add_output(from);
  if (input < 0 || input > converter::kMostNodeOutputs || to == sink()) {
    refuse("a {} node cannot have an input {}", to.op(), input);
  }
  converter::Node& edited = self.open_operator(to, "inputs");
  Definition definition(edited);
  definition.inputs.resize(std::max<size_t>(definition.inputs.size(), input + 1));
  definition.inputs[input] = self.open(from);
  self->redefine(edited, definition);
}

void Graph::update_edge(const Value& from, const Node& to, int input) {
  const Handles self = Handles::of(*this);
  self->update_edges({converter::input_of(self.open(to), input)}, self.open(from));
}

void Graph::remove_edge(const Node& to, int input) {
  const Handles self = Handles::of(*this);
  converter::Node& edited = *converter::input_of(self.open(to), input).node;
  if (to == sink()) return self->remove_output(input);
  std::vector<converter::Value> inputs = edited.inputs();
  inputs[input] = {};
  Definition definition(edited, inputs);
  while (!definition.inputs.empty() && !definition.inputs.back() && definition.bodies.empty()) {
    definition.inputs.pop_back();
  }
  self->redefine(edited, definition);
}

void Graph::replace_uses(const Value& value, const Value& replacement) {
  const Handles self = Handles::of(*this);
  std::vector<converter::Use> uses = self.open(value).uses();
  const converter::Node* first = &self->graph().sink();
  for (const converter::Use& use : uses) {
    if (use.node->precedes(*first)) first = use.node;
  }
  const auto ancestors = converter::ancestry_of(*self.open(replacement).node, *first);
  std::erase_if(uses, [&](const converter::Use& use) { return ancestors.contains(use.node); });
  self->update_edges(uses, self.open(replacement));
}

void Graph::add_control_edge(const Node& from, const Node& to) {
  const Handles self = Handles::of(*this);
  self->graph().add_control_edge(self.open(from), self.open(to));
}

void Graph::remove_control_edge(const Node& from, const Node& to) {
  const Handles self = Handles::of(*this);
  if (std::ranges::count(self.open(from).control_outputs(), &self.open(to)) == 0) {
    refuse("there is no control edge from \"{}\" to \"{}\"", from.name(), to.name());
  }
  self->graph().remove_control_edge(self.open(from), self.open(to));
}

// ---- The model around the graph ----

void Graph::add_function_library(const OnnxSource& library) {
  Handles::of(*this)->with_operators({converter::read_function_library(library), {}}, [] {});
}

void Graph::add_layers(const std::vector<const nnp_layer*>& layers) {
  Handles::of(*this)->with_operators({{}, layers}, [] {});
}

std::vector<const nnp_layer*> Graph::layers() const { return Handles::of(*this)->model.layers; }

int64_t Graph::opset() const { return Handles::of(*this)->opset; }

void Graph::set_opset(int64_t opset) {
  converter::check_known_opset(opset);
  Handles::of(*this)->opset = opset;
}

std::map<std::string, std::string> Graph::metadata() const {
  return Handles::of(*this)->model.metadata;
}

void Graph::set_metadata(const std::map<std::string, std::string>& metadata) {
  Handles::of(*this)->model.metadata = metadata;
}

// ---- Results ----

ConvertSummary Graph::compile(const std::string& nnp_path, const ConvertOptions& options) const {
  return convert(converter::source_of(Handles::of(*this)), nnp_path, options);
}

std::vector<std::byte> Graph::compile_to_memory(const ConvertOptions& options,
                                                ConvertSummary* summary) const {
  return convert_to_memory(converter::source_of(Handles::of(*this)), options, summary);
}

CodegenSummary Graph::generate_c(const std::string& folder, const CodegenOptions& options) const {
  return nnplay::generate_c(converter::source_of(Handles::of(*this)), folder, options);
}

void Graph::save(const std::string& onnx_path, bool external_data) const {
  const Handles self = Handles::of(*this);
  converter::write_onnx(converter::model_to_save(*model_), converter::known_types(self), onnx_path,
                        external_data);
}

std::vector<std::byte> Graph::to_onnx() const {
  const Handles self = Handles::of(*this);
  return converter::onnx_bytes(converter::model_to_save(*model_), converter::known_types(self));
}

std::vector<std::byte> Graph::to_draft_onnx() const {
  const Handles self = Handles::of(*this);
  return converter::onnx_bytes(converter::fully_declared(*model_), converter::known_types(self));
}

}  // namespace nnplay
