#include "converter/authoring/edited_model.h"

#include <algorithm>
#include <unordered_map>

#include "converter/authoring/subgraph_types.h"
#include "converter/base/error.h"
#include "converter/ir/graph/primitives.h"
#include "schema/layer.h"

namespace nnplay::converter {
namespace {

const std::string& name_in(Value value) { return value.node->output_name(value.index); }

/// Exporters repeat the names of nodes.
std::unordered_map<std::string, Node*> name_uniquely(const Graph& graph) {
  std::unordered_map<std::string, Node*> nodes;
  std::vector<Node*> repeated;
  for (Node* node : graph.nodes()) {
    if (node->as<OnnxOp>() && !nodes.emplace(node->origins[0], node).second)
      repeated.push_back(node);
  }
  for (Node* node : repeated) {
    const std::string stem = node->origins[0];
    for (size_t suffix = nodes.size(); !nodes.emplace(node->origins[0], node).second; ++suffix) {
      node->origins[0] = fmt::format("{}_{}", stem, suffix);
    }
  }
  return nodes;
}

/// The writer keeps control edges in the nodes' metadata. Another tool may have outdated them.
void restore_control_edges(Node& node, const std::unordered_map<std::string, Node*>& nodes) {
  OnnxOp op = *node.as<OnnxOp>();
  const auto restore = [&](const auto& entry) {
    if (!entry.first.starts_with(kAfterKey)) return false;
    const auto before = nodes.find(entry.second);
    if (before != nodes.end() && before->second->precedes(node)) {
      node.graph().add_control_edge(*before->second, node);
    }
    return true;
  };
  if (std::erase_if(op.metadata, restore) > 0) node.graph().redefine(node, op, node.inputs());
}

}  // namespace

void UserOperators::add_those_of(const OnnxModel& model) {
  functions.merge(model.functions);
  layers.insert(layers.end(), model.layers.begin(), model.layers.end());
}

EditedModel::EditedModel(OnnxModel loaded, int64_t opset) : model(std::move(loaded)), opset(opset) {
  nodes_by_name_ = name_uniquely(graph());
  while (input_keys_.size() < model.inputs.size()) input_keys_.push_back(next_key_++);
  for (Node* node : graph().nodes()) {
    if (node->as<OnnxOp>()) restore_control_edges(*node, nodes_by_name_);
    if (!node->subgraphs.empty()) holders_.insert(node);
    for (const Value output : node->outputs()) set_name(output, name_in(output));
  }
  for (const Value input : graph().source().outputs()) set_name(input, name_in(input));
}

Types& EditedModel::types() { return types_ ? *types_ : types_.emplace(model); }

void EditedModel::trim_types() {
  if (types_ && types_->is_wasteful()) types_.reset();
}

// ---- Names ----

std::string EditedModel::node_name(Node& node) {
  if (node.as<OnnxOp>()) return node.origins[0];
  return node.as<Constant>() ? node.output_name(0) : "";
}

Node* EditedModel::find_node(const std::string& name) const {
  const auto node = nodes_by_name_.find(name);
  if (node != nodes_by_name_.end() && !node->second->is_removed()) return node->second;
  const Value value = find_value(name);
  return value.made_by<Constant>() && name_in(value) == name ? value.node : nullptr;
}

Value EditedModel::find_value(const std::string& name) const {
  const auto output = std::ranges::find(model.outputs, name, &Declaration::name);
  if (output != model.outputs.end()) return graph().sink().input(output - model.outputs.begin());
  const auto entry = keys_by_name_.find(name);
  if (entry == keys_by_name_.end() || entry->second.first->is_removed()) return {};
  const Value value = value_at(*entry->second.first, entry->second.second);
  return value && name_in(value) == name ? value : Value{};
}

void EditedModel::set_name(Value value, const std::string& name) {
  if (!name.empty()) keys_by_name_[name] = {value.node, key_of(value)};
  value.node->output_name(value.index) = name;
}

int EditedModel::key_of(Value value) const {
  return value.made_by<Source>() ? input_keys_[value.index] : value.index;
}

Value EditedModel::value_at(Node& node, int key) const {
  if (!node.as<Source>()) return node.output(key);
  const auto found = std::ranges::lower_bound(input_keys_, key);
  if (found == input_keys_.end() || *found != key) return {};
  return node.output(static_cast<int>(found - input_keys_.begin()));
}

void EditedModel::check_unused_name(const std::string& name) const {
  if (name.empty()) refuse("a name cannot be empty");
  if (find_value(name)) {
    refuse("there is a value \"{}\" already; rename that, or choose another name", name);
  }
}

std::string EditedModel::fresh_name(const std::string& stem) const {
  for (size_t suffix = graph().node_count();; ++suffix) {
    std::string name = fmt::format("{}_{}", stem, suffix);
    if (find_node(name) == nullptr && !find_value(name)) return name;
  }
}

bool EditedModel::can_take_a_name(Value value) const {
  return !value.made_by<Source>() &&
         std::ranges::count(model.outputs, name_in(value), &Declaration::name) == 0;
}

void EditedModel::rename(Value value, const std::string& name) {
  const std::string old = name_in(value);
  if (name == old && !name.empty()) return;
  check_unused_name(name);
  for (std::vector<Declaration>* ports : {&model.inputs, &model.outputs}) {
    for (Declaration& port : *ports) {
      if (port.name == old) port.name = name;
    }
  }
  set_name(value, name);
}

/// An output keeps its name, so the value that it had before needs another.
void EditedModel::hand_over_name(int output, Value from) {
  const Value to = graph().sink().input(output);
  const std::string& name = model.outputs[output].name;
  if (name_in(from) == name) set_name(from, fresh_name(name));
  if (can_take_a_name(to)) set_name(to, name);
}

// ---- Inputs, outputs and constants ----

Value EditedModel::add_input(const Declaration& input) {
  check_unused_name(input.name);
  Types& known = types();
  const Value value = graph().add_input({});
  model.inputs.push_back(input);
  input_keys_.push_back(next_key_++);
  set_name(value, input.name);
  known.add_input();
  return value;
}

void EditedModel::remove_input(Value input) {
  if (!input.made_by<Source>()) refuse("\"{}\" is not an input of the graph", name_in(input));
  if (!input.uses().empty()) {
    refuse("input \"{}\" is in use; first point its uses at another value", name_in(input));
  }
  if (types_) types_->remove_input(input.index);
  graph().remove_input(input.index);
  model.inputs.erase(model.inputs.begin() + input.index);
  input_keys_.erase(input_keys_.begin() + input.index);
}

void EditedModel::add_output(Value value, Declaration output) {
  std::string& name = output.name;
  if (name.empty()) name = name_in(value).empty() ? fresh_name("output") : name_in(value);
  if (std::ranges::count(model.outputs, name, &Declaration::name) > 0) {
    refuse("there is an output \"{}\" already; choose another name", name);
  }
  if (name != name_in(value)) check_unused_name(name);
  const Declaration known = types().declare(value, name);
  if (!declarations_agree(output, known)) {
    refuse("the type that is given for output \"{}\" is not its value's; leave it out", name);
  }
  if (known.shape) output = known;
  if (can_take_a_name(value)) set_name(value, name);
  graph().add_output(value);
  model.outputs.push_back(std::move(output));
}

void EditedModel::remove_output(int index) {
  graph().remove_output(index);
  model.outputs.erase(model.outputs.begin() + index);
}

void EditedModel::rename_output(int index, const std::string& name) {
  const Value value = graph().sink().input(index);
  std::string& old = model.outputs[index].name;
  if (old == name_in(value)) return rename(value, name);
  if (old != name) check_unused_name(name);
  old = name;
}

Value EditedModel::add_constant(const Tensor& tensor, const std::string& name) {
  const std::string chosen = name.empty() ? fresh_name("Constant") : name;
  check_unused_name(chosen);
  Types& known = types();
  Node& node = graph().add_node(Constant{tensor}, {}, {{tensor.type(), shape_of(tensor.shape())}});
  set_name(node.output(), chosen);
  try {
    known.update({&node});
  } catch (...) {
    graph().remove_node(node);
    throw;
  }
  return node.output();
}

// ---- Nodes and edges ----

Node& EditedModel::add_node(const Definition& definition, int outputs, const std::string& name) {
  if (!name.empty() && find_node(name) != nullptr) {
    refuse("there is a node \"{}\" already; choose another name", name);
  }
  const std::string chosen = name.empty() ? fresh_name(definition.op.type) : name;
  Types& known = types();
  Node& node = graph().add_node(definition.op, {}, std::vector<TensorType>(outputs));
  node.origins = {chosen};
  nodes_by_name_[chosen] = &node;
  if (!definition.bodies.empty()) holders_.insert(&node);
  try {
    for (int i = 0; i < outputs; ++i) {
      const std::string wanted = outputs == 1 ? chosen : fmt::format("{}:{}", chosen, i);
      set_name(node.output(i), find_value(wanted) ? fresh_name(wanted) : wanted);
    }
    definition.apply_to(node);
    known.update({&node});
  } catch (...) {
    graph().remove_node(node);
    throw;
  }
  return node;
}

void EditedModel::remove_node(Node& node) {
  if (node.as<Source>() || node.as<Sink>()) refuse("the source and the sink cannot be removed");
  for (const Value output : node.outputs()) {
    if (output.uses().empty()) continue;
    Node& user = *output.uses()[0].node;
    refuse("node \"{}\" is in use by {}; first point its uses at another value", node_name(node),
           user.as<Sink>() ? "the graph's outputs" : fmt::format("node \"{}\"", node_name(user)));
  }
  while (!node.control_outputs().empty()) {
    graph().remove_control_edge(node, *node.control_outputs().back());
  }
  graph().remove_node(node);
  if (types_) types_->restore({{&node, {}}});
}

void EditedModel::redefine(Node& node, const Definition& definition) {
  redefine_all({{&node, definition}}, graph().sink().inputs());
}

void EditedModel::update_edges(const std::vector<Use>& uses, Value value) {
  std::vector<Value> outputs = graph().sink().inputs();
  std::vector<Node*> users;
  std::unordered_map<const Node*, std::vector<Value>> inputs;
  for (const auto [node, input] : uses) {
    if (node->as<Sink>()) {
      if (outputs[input] != value && outputs[input].made_by<Source>() &&
          name_in(outputs[input]) == model.outputs[input].name) {
        refuse("output \"{}\" is the input of that name; remove it, and add another",
               model.outputs[input].name);
      }
      outputs[input] = value;
      continue;
    }
    if (inputs.emplace(node, node->inputs()).second) users.push_back(node);
    inputs[node][input] = value;
  }
  Redefinitions changes;
  changes.reserve(users.size());
  for (Node* node : users) changes.emplace_back(node, Definition(*node, inputs[node]));
  redefine_all(changes, outputs);
}

void EditedModel::redefine_all(const Redefinitions& changes, const std::vector<Value>& outputs) {
  const SubgraphTypes subgraph_types(holders_, types());
  Graph::Reordering reordering(graph());
  const std::vector<Value> old_outputs = graph().sink().inputs();
  Redefinitions undo;
  std::vector<Node*> changed;
  try {
    for (auto [node, definition] : changes) {
      undo.emplace_back(node, Definition(*node));
      definition.inherit_width(*node);
      // A new input is mostly a late node that needs few others, and those are the cheaper to move.
      for (const Value input : definition.inputs) {
        if (input && &input.graph() == &graph()) graph().hoist_before(*input.node, *node);
      }
      definition.apply_to(*node);
      if (!node->subgraphs.empty()) holders_.insert(node);
      changed.push_back(node);
    }
    graph().redefine(graph().sink(), Sink{}, outputs);
    retype(changed, old_outputs);
  } catch (...) {
    for (; !undo.empty(); undo.pop_back()) undo.back().second.apply_to(*undo.back().first);
    graph().redefine(graph().sink(), Sink{}, old_outputs);
    throw;
  }
  reordering.keep();
  for (int i = 0; i < std::ssize(old_outputs); ++i) {
    if (old_outputs[i] != graph().sink().input(i)) hand_over_name(i, old_outputs[i]);
  }
  subgraph_types.drop_outdated();
  trim_types();
}

void EditedModel::retype(const std::vector<Node*>& changed, const std::vector<Value>& old_outputs) {
  std::vector<Declaration> before = model.outputs;
  for (size_t i = 0; i < before.size(); ++i)
    before[i] = types().declare(old_outputs[i], before[i].name);
  Types::Entries replaced = types().update(changed);

  std::vector<Declaration> outputs = model.outputs;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Declaration now = types().declare(graph().sink().input(i), outputs[i].name);
    if (now == before[i]) continue;
    if (now.kind.empty()) {
      // Its extents are no longer known.
      if (auto& shape = outputs[i].shape) std::ranges::fill(*shape, Declaration::Axis{});
      continue;
    }
    if (!before[i].kind.empty() && before[i].onnx_type != now.onnx_type) {
      types().restore(std::move(replaced));
      refuse("output \"{}\" would change from {} to {}; add a Cast, or first remove the output",
             now.name, name_of(element_type_of(before[i].onnx_type)),
             name_of(element_type_of(now.onnx_type)));
    }
    outputs[i] = now;
  }
  model.outputs = std::move(outputs);
}

void EditedModel::with_operators(const UserOperators& added, const std::function<void()>& edit) {
  const auto& [functions, layers] = added;
  if (functions.all().empty() && layers.empty()) return edit();
  types();
  const FunctionLibrary old_functions = model.functions;
  const std::vector<const nnp_layer*> old_layers = model.layers;
  const std::vector<Declaration> old_outputs = model.outputs;
  try {
    model.functions.merge(functions);
    for (const nnp_layer* layer : layers) {
      if (std::ranges::count(model.layers, layer) == 0) model.layers.push_back(layer);
    }
    if (const std::string problem = validate_layers(model.layers); !problem.empty()) {
      refuse("{}", problem);
    }
    if (model.functions.all().size() > old_functions.all().size() || model.layers != old_layers) {
      retype(graph().nodes(), graph().sink().inputs());
    }
    edit();
  } catch (...) {
    model.functions = old_functions;
    model.layers = old_layers;
    model.outputs = old_outputs;
    types_.reset();
    throw;
  }
}

}  // namespace nnplay::converter
