#include "converter/authoring/types.h"

#include <algorithm>
#include <set>

#include "converter/authoring/validation.h"
#include "converter/backend/evaluate.h"
#include "converter/import/expansion/expansion.h"
#include "converter/import/expansion/external.h"
#include "converter/import/onnx/census.h"
#include "converter/import/onnx/signatures.h"
#include "converter/ir/builder/builder.h"
#include "converter/ir/graph/primitives.h"

namespace nnplay::converter {
namespace {

/// Such a node is valid, and converts once the caller has fixed a size or an input.
bool asks_for_an_option(std::string_view message) {
  return message.find(" --const") != std::string::npos ||
         message.find(" --shape") != std::string::npos;
}

std::string located(const Node& node, std::string_view fault) {
  const OnnxOp& op = *node.as<OnnxOp>();
  return fmt::format("node \"{}\" ({}, opset {}): {}", node.origins[0], op.type, op.opset, fault);
}

/// What a graph holds, roughly.
int64_t bytes_of(const Graph& graph) {
  int64_t bytes = 0;
  for (const Node* node = &graph.sink(); node != nullptr; node = node->previous()) {
    bytes += sizeof(Node);
    if (const auto* constant = node->as<Constant>()) bytes += std::ssize(constant->tensor.bytes());
  }
  return bytes;
}

/// Whether the nodes that read a result could tell the one entry from the other.
bool reads_alike(const Types::Entry& x, const Types::Entry& y) {
  return x.holds_data && y.holds_data &&
         std::ranges::equal(x.results, y.results, [](const Operand& first, const Operand& second) {
           return first.declared == second.declared && first.value.type() == second.value.type();
         });
}

}  // namespace

Types::Types(const OnnxModel& model) : model_(model), primitives_(evaluate_on_player) {
  for (Results& inputs = entries_[&model.graph->source()].results;
       inputs.size() < model.inputs.size();) {
    add_input();
  }
  entries_[&model.graph->source()].holds_data = true;
  infer_from(model.graph->nodes());
  first_surplus_ = surplus();
}

int64_t Types::surplus() const {
  return std::max<int64_t>(bytes_of(primitives_) - bytes_of(*model_.graph), 0);
}

bool Types::is_wasteful() {
  constexpr int64_t kNegligibleBytes = 16 << 20;
  // To count takes a walk over the graph, so it waits for as much work in edits.
  if (replaced_bytes_ < static_cast<int64_t>(primitives_.node_count() * sizeof(Node) / 4))
    return false;
  replaced_bytes_ = 0;
  return surplus() > 2 * first_surplus_ + kNegligibleBytes;
}

const Operand* Types::find(Value value) const {
  const auto entry = entries_.find(value.node);
  if (entry == entries_.end() || value.index >= std::ssize(entry->second.results)) return nullptr;
  const Operand& operand = entry->second.results[value.index];
  return operand.value ? &operand : nullptr;
}

std::string Types::fault(Value value) const {
  if (value.made_by<Source>()) {
    return fmt::format("the model does not declare \"{}\" as a tensor of numbers with a rank",
                       model_.inputs[value.index].name);
  }
  const Entry& entry = entries_.at(value.node);
  if (!entry.fault.empty()) return entry.fault;
  return located(*value.node,
                 fmt::format("output {} is not {}", value.index,
                             value.index < std::ssize(entry.results) ? "a tensor" : "supported"));
}

ValueMap<TensorType> Types::all() const {
  ValueMap<TensorType> types;
  for (const Node* node = &model_.graph->sink(); node != nullptr; node = node->previous()) {
    for (const Value value : node->outputs()) {
      if (const Operand* known = find(value))
        types[value] = {known->declared, known->value.shape()};
    }
  }
  return types;
}

Declaration Types::declare(Value value, const std::string& name) const {
  const Operand* known = find(value);
  if (known == nullptr) return {.name = name};
  std::vector<Declaration::Axis> shape;
  for (const Dim& extent : known->value.shape()) {
    const auto named = named_extents_.find(extent.str());
    const bool has_name = named != named_extents_.end() && named->second == extent;
    shape.push_back({extent.is_constant() ? extent.value() : -1, has_name ? named->first : ""});
  }
  return {name, "tensor", static_cast<int32_t>(known->declared), shape};
}

/// Axes of one name are equal, unless an input has it twice: then the exporter means nothing by it.
Dim Types::extent_of(const Declaration& input, int axis) {
  const std::vector<Declaration::Axis>& shape = input.shape.value();
  const auto& [extent, name] = shape[axis];
  if (extent >= 0) return extent;
  if (name.empty() || std::ranges::count(shape, name, &Declaration::Axis::name) > 1) {
    return primitives_.add_symbol(
        {.name = fmt::format("{}[{}]", input.name, axis), .min = 0, .from_data = false});
  }
  if (!named_extents_.contains(name)) {
    named_extents_[name] = primitives_.add_symbol({.name = name, .min = 0, .from_data = false});
  }
  return named_extents_[name];
}

void Types::add_input() {
  Results& inputs = entries_[&model_.graph->source()].results;
  const Declaration& input = model_.inputs[inputs.size()];
  Operand& operand = inputs.emplace_back();
  TensorType type{static_cast<ElementType>(input.onnx_type)};
  if (input.kind != "tensor" || !input.shape || std::ssize(*input.shape) > kMaxRank ||
      static_cast<int32_t>(type.element) != input.onnx_type || size_of(type.element) == 0) {
    return;
  }
  for (int axis = 0; axis < std::ssize(*input.shape); ++axis) {
    type.shape.push_back(extent_of(input, axis));
  }
  const Value value = primitives_.add_input(type);
  value.node->output_name(value.index) = input.name;
  operand = widened(value);
}

void Types::remove_input(int index) {
  Results& inputs = entries_[&model_.graph->source()].results;
  inputs.erase(inputs.begin() + index);
}

Types::Entries Types::update(const std::vector<Node*>& changed) {
  Entries replaced = infer_from(changed);
  for (const auto& [node, old] : replaced) {
    // What was wrong with a node as it was loaded does not stand in the way of an edit.
    const Entry& entry = entries_.at(node);
    std::string fault;
    if (entry.is_refused && !old.is_refused) fault = entry.fault;
    if (!entry.problem.empty() && entry.problem != old.problem) fault = entry.problem;
    if (fault.empty()) continue;
    restore(std::move(replaced));
    refuse("{}", fault);
  }
  return replaced;
}

void Types::restore(Entries replaced) {
  for (auto& [node, entry] : replaced) replace(node, std::move(entry));
}

Types::Entry Types::replace(const Node* node, Entry entry) {
  Entry old = std::exchange(entries_[node], std::move(entry));
  replaced_bytes_ += sizeof(Node);
  for (const Operand& result : old.results) {
    if (const auto* constant = result.value.made_by<Constant>())
      replaced_bytes_ += std::ssize(constant->tensor.bytes());
  }
  return old;
}

Types::Entries Types::infer_from(const std::vector<Node*>& changed) {
  model_bytes_ += take_census(changed, model_.functions);
  const ConvertOptions options{.backend = Backend::Native};
  Placement placement(model_, options);
  Expansion expansion(model_, model_bytes_, placement, nullptr);
  const auto in_order = [](const Node* x, const Node* y) { return x->precedes(*y); };
  std::set<const Node*, decltype(in_order)> waiting(changed.begin(), changed.end());
  Entries replaced;
  try {
    while (!waiting.empty()) {
      const Node* node = waiting.extract(waiting.begin()).value();
      replaced.emplace_back(node, replace(node, infer(*node, expansion)));
      if (reads_alike(replaced.back().second, entries_.at(node))) continue;
      for (const Value output : node->outputs()) {
        for (const Use& use : output.uses()) {
          if (!use.node->as<Sink>()) waiting.insert(use.node);
        }
      }
    }
  } catch (...) {
    restore(std::move(replaced));
    throw;
  }
  return replaced;
}

bool Types::holds_data(const Node& node, const Results& results) const {
  const auto* op = node.as<OnnxOp>();
  const auto is_data = [&](Value input) { return input && entries_.at(input.node).holds_data; };
  const auto is_unknown = [](const Operand& result) {
    return result.value && !is_constant(result.value) && !known_dims(result.value);
  };
  if (op == nullptr || results.empty() || !std::ranges::all_of(results, is_unknown)) return false;
  // A part of what is joined may be taken out again.
  return op->type == "Concat" ? std::ranges::all_of(node.inputs(), is_data)
                              : std::ranges::any_of(node.inputs(), is_data);
}

Types::Entry Types::infer(const Node& node, Expansion& expansion) {
  Entry entry{.problem = validate_node(node)};
  std::vector<Operand> operands;
  for (const Value input : node.inputs()) {
    Operand& operand = operands.emplace_back();
    if (!input) continue;
    const Results& results = entries_.at(input.node).results;
    if (input.index >= std::ssize(results) || (input.made_by<Source>() && !find(input))) {
      entry.fault = fault(input);
      return entry;
    }
    operand = results[input.index];
  }
  if (const std::string unknown = unknown_operator(model_, node); !unknown.empty()) {
    entry.fault = located(node, fmt::format("nnplay lacks the operator {}", unknown));
    return entry;
  }
  try {
    entry.results = expand(node, operands, expansion);
    entry.holds_data = holds_data(node, entry.results);
  } catch (const ConvertError& error) {
    entry.fault = error.what();
    entry.is_refused = !asks_for_an_option(entry.fault);
  }
  return entry;
}

Results Types::expand(const Node& node, const std::vector<Operand>& operands,
                      Expansion& expansion) {
  for (bool has_seen_all = false;; has_seen_all = true) {
    try {
      return expansion.expand_alone(node, primitives_, operands);
    } catch (const Expansion::Undecided&) {
      if (has_seen_all) {
        refuse("{}", located(node, "its rank depends on the inputs; decide it with --shape"));
      }
    }
    // Its rank is the one under which the rest of the graph is valid.
    check_operators(model_);
    expansion.expand(*model_.graph, primitives_, entries_.at(&model_.graph->source()).results);
  }
}

std::string Types::validate_node(const Node& node) const {
  const auto* op = node.as<OnnxOp>();
  if (op == nullptr || layer_for(model_, *op) != nullptr) return {};
  std::string problem;
  if (const Function* function = model_.functions.find(*op)) {
    problem = validate_call(*function, *op);
  } else if (const Signature* signature =
                 op->domain.empty() ? find_signature(op->type, op->opset) : nullptr) {
    std::vector<std::optional<ElementType>> elements(op->input_count);
    std::vector<const Shape*> shapes(op->input_count);
    for (int i = 0; i < op->input_count; ++i) {
      const Operand* known = find(node.input(i));
      if (node.input(i)) elements[i] = known != nullptr ? known->declared : ElementType::None;
      if (known != nullptr) shapes[i] = &known->value.shape();
    }
    problem = validate(*signature, *op, elements, node.output_count());
    if (problem.empty()) problem = validate_form(node, shapes);
  }
  return problem.empty() ? problem : located(node, problem);
}

bool declarations_agree(const Declaration& x, const Declaration& y) {
  if (x.kind != "tensor" || y.kind != "tensor") return true;
  if (x.onnx_type != y.onnx_type) return false;
  if (!x.shape || !y.shape) return true;
  return std::ranges::equal(*x.shape, *y.shape, [](const auto& first, const auto& second) {
    return first.extent < 0 || second.extent < 0 || first.extent == second.extent;
  });
}

}  // namespace nnplay::converter
