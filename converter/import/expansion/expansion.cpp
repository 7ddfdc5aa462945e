#include "converter/import/expansion/expansion.h"

#include <algorithm>
#include <set>

#include "converter/base/invalid_model.h"
#include "converter/import/expansion/external.h"
#include "converter/import/expansion/halves.h"
#include "converter/import/expansion/needs.h"
#include "converter/import/expansion/registry.h"
#include "converter/import/expansion/subgraphs.h"
#include "converter/import/onnx/census.h"
#include "converter/ir/builder/quantized.h"
#include "converter/ir/builder/settle.h"
#include "converter/ir/graph/unknown_size.h"
#include "schema/layer.h"

namespace nnplay::converter {
namespace {

/// Each operator on a sequence copies its list. This many entries weigh as much as a node.
constexpr int64_t kEntriesPerNode = 16;

std::string qualified_name(const OnnxOp& op) {
  return op.domain.empty() ? op.type : op.domain + "." + op.type;
}

/// The operators that nnplay lacks, each with the nodes that use it.
struct Survey {
  const OnnxModel& model;
  std::map<std::string, std::vector<std::string>> unknown;
  std::set<const Function*> visited;

  void visit(const Graph& graph) {
    for (const Node* node : graph.nodes()) visit(*node);
  }

  void visit(const Node& node) {
    for (const auto& subgraph : node.subgraphs) visit(*subgraph);
    const auto* op = node.as<OnnxOp>();
    if (op == nullptr || layer_for(model, *op) != nullptr) return;
    if (const Function* function = model.functions.find(*op)) {
      if (visited.insert(function).second) visit(*function->body);
    } else if (find_operator(op->domain, op->type) == nullptr) {
      unknown[describe(*op)].push_back(node.origins[0]);
    }
  }

  std::string describe(const OnnxOp& op) const {
    const bool has_newer_layer = std::ranges::any_of(
        model.layers, [&](const nnp_layer* layer) { return is_named(*layer, op.domain, op.type); });
    if (!has_newer_layer) return qualified_name(op);
    return fmt::format("{} at opset {}, which is below its layer's version", qualified_name(op),
                       op.opset);
  }
};

void check_opset(const OnnxOp& op) {
  if (!op.domain.empty() || (op.opset >= kOldestOpset && op.opset <= kNewestOpset)) return;
  refuse(
      "nnplay knows opsets {} to {}; export the model with one of them, or use "
      "onnx.version_converter",
      kOldestOpset, kNewestOpset);
}

Results expand_operator(const OnnxOp& op, const Call& call) {
  Results results = find_operator(op.domain, op.type)->expand(call);
  call.refuse_unread();
  return results;
}

/// Counts an ONNX node with these results against the limits.
void check_limits(const Results& results) {
  Meter::count_nodes(1);
  for (const Operand& result : results) {
    if (result.sequence) Meter::count_nodes(std::ssize(*result.sequence) / kEntriesPerNode);
    const Value y = result.value;
    if (!y || !is_static(y.shape())) continue;
    const int64_t count = checked_count(values_of(y.shape()));
    if (is_constant(y)) check_constant_size(count, size_of(y.element()), stored_tensor(y).count());
    // Even a view that takes no room would take hours to read.
    if (!y.made_by<Constant>()) check_arena_size(count * size_of(y.element()), "its result");
  }
}

void declare_types(Results& results, const std::vector<Operand>& operands) {
  const auto first_float = std::find_if(operands.begin(), operands.end(), [](const Operand& x) {
    return x.value && x.value.element() == ElementType::F32;
  });
  for (Operand& result : results) {
    if (!result.value || result.declared != ElementType::None) continue;
    const bool inherits =
        result.value.element() == ElementType::F32 && first_float != operands.end();
    result.declared = inherits ? first_float->declared : result.value.element();
  }
}

/// The constant that x is, if it is CodedWeights or a transpose of them.
Value as_decoded(Value x) {
  if (x.made_by<CodedWeights>()) return decoded(*x.node);
  if (!x.made_by<Transpose>() || !x.node->input(0).made_by<CodedWeights>()) return {};
  return add_primitive(x.node->op(), {decoded(*x.node->input(0).node)}, x.type());
}

/// The input that may stay CodedWeights, or -1. What can be folded should be.
int coded_input(const OnnxOp& op, const std::vector<Operand>& operands) {
  constexpr std::string_view kLayers[] = {"Conv",        "FusedConv", "FusedGemm",
                                          "FusedMatMul", "Gemm",      "MatMul"};
  if (op.type == "Transpose" || op.type == "Identity") return 0;
  if (operands.size() < 2) return -1;
  if (op.type == "Gather") return is_constant(operands[1].value) ? -1 : 0;
  return std::ranges::count(kLayers, op.type) != 0 && !is_constant(operands[0].value) ? 1 : -1;
}

/// Turns CodedWeights into the constants that they stand for, unless `op` can keep them narrow.
void decode_operands(const OnnxOp& op, std::vector<Operand>& operands) {
  const int kept = coded_input(op, operands);
  for (int i = 0; i < std::ssize(operands); ++i) {
    const Value constant = i == kept ? Value{} : as_decoded(operands[i].value);
    if (constant) operands[i].value = constant;
  }
}

}  // namespace

std::string unknown_operator(const OnnxModel& model, const Node& node) {
  Survey survey{model};
  survey.visit(node);
  return survey.unknown.empty() ? "" : survey.unknown.begin()->first;
}

void check_operators(const OnnxModel& model) {
  Survey survey{model};
  survey.visit(*model.graph);
  if (survey.unknown.empty()) return;
  std::string list;
  for (const auto& [name, nodes] : survey.unknown) {
    list += fmt::format("\n  {} (node \"{}\"", name, nodes[0]);
    list += nodes.size() > 1 ? fmt::format(" and {} more)", nodes.size() - 1) : ")";
  }
  refuse(
      "the model uses operators that are not supported:{}\nnnplay runs tensors of numbers, so "
      "computing on strings and maps, and training, are left out; docs/operators.md lists the "
      "rest. "
      "Supply each as a function of other operators, with --functions LIB.onnx, or as a C kernel, "
      "with --plugin LIB.so (see docs/layers.md). "
      "Or export the model without these, or cut the graph before them with --outputs",
      list);
}

Expansion::Expansion(const OnnxModel& model, int64_t model_bytes, Placement& placement,
                     std::function<void(double)> progress)
    : model_(model), placement_(placement), progress_(std::move(progress)), meter_(model_bytes) {}

Results Expansion::expand(const Graph& source, Graph& graph, const std::vector<Operand>& inputs) {
  if (std::ssize(inputs) != source.source().output_count()) {
    invalid("a subgraph takes {} values, but is given {}", source.source().output_count(),
            inputs.size());
  }
  Scope scope{source, graph, source.nodes()};
  for (const Value input : source.source().outputs()) scope.operands[input] = inputs[input.index];
  const std::vector<std::string> origins = graph.cursor.origins;
  try {
    while (!scope.is_done()) advance(scope);
  } catch (const Undecided& question) {
    if (!is_model(scope)) throw;
    refuse_undecided(question);
  }
  graph.cursor.origins = origins;
  return scope.inputs_of(source.sink());
}

Results Expansion::expand_alone(const Node& node, Graph& graph,
                                const std::vector<Operand>& operands) {
  graph.cursor.origins = node.origins;
  wanted_whole_ = &node;
  try {
    return expand_node(node, graph, operands);
  } catch (const ConvertError&) {
    if (node.output_count() == 1) throw;
  }
  // An output that nothing uses may be one that nnplay cannot give.
  wanted_whole_ = nullptr;
  return expand_node(node, graph, operands);
}

void Expansion::expand_in(Scope& scope, Node& node) {
  scope.graph.cursor.origins = node.origins;
  const Results results = expand_node(node, scope.graph, scope.inputs_of(node));
  for (int i = 0; i < std::min<int>(results.size(), node.output_count()); ++i) {
    scope.operands[node.output(i)] = results[i];
    // The names inside a function are not the model's, and come again with each call.
    const Value value = results[i].value;
    if (value && calls_.empty() && value.node->output_name(value.index).empty()) {
      value.node->output_name(value.index) = node.output_name(i);
    }
  }
}

Results Expansion::expand_node(const Node& node, Graph& graph, std::vector<Operand> operands) {
  if (const auto* initializer = node.as<Constant>()) {
    return {widened(constant(graph, initializer->tensor))};
  }
  if (progress_) progress_(std::min(1.0, static_cast<double>(++nodes_done_) / model_.node_count));
  const OnnxOp op = with_references_resolved(*node.as<OnnxOp>());
  const auto located = [&](const std::exception& error) {
    return fmt::format("node \"{}\" ({}, opset {}): {}", node.origins[0], qualified_name(op),
                       op.opset, error.what());
  };
  const Placement::Scope placing(placement_, node);
  try {
    Results results;
    const nnp_layer* layer = layer_for(model_, op);
    if (const Function* function = layer ? nullptr : model_.functions.find(op)) {
      results = call_function(*function, op, graph, std::move(operands));
    } else {
      if (layer == nullptr) check_opset(op);
      const Node* before = graph.sink().previous();
      // A layer gets no coded weights, even if it has the name of an operator that does.
      decode_operands(layer ? OnnxOp{} : op, operands);
      const Call call(*this, node, op, graph, operands);
      results = layer ? expand_layer(*layer, op, call) : expand_operator(op, call);
      declare_types(results, operands);
      mark_halves(results, *before);
      // The nodes of a branch or a body have been ordered and placed, even if they were inlined.
      if (node.subgraphs.empty()) {
        settle_order(graph, before, tensors_in(results));
        placing.place_after(graph, before);
      }
    }
    for (int i = static_cast<int>(results.size()); i < node.output_count(); ++i) {
      if (!node.output(i).uses().empty())
        refuse("output {} is not supported; export without it", i);
    }
    check_limits(results);
    return results;
  } catch (const InvalidModel& error) {
    throw InvalidModel(located(error));
  } catch (const UnknownSize& error) {
    throw NeedsInputs(located(error), needs_of(graph, error.shape));
  } catch (const NeedsInputs& error) {
    const InputNeeds& needs = error.needs();
    throw NeedsInputs(located(error),
                      node.subgraphs.empty() ? needs : needs_outside(graph, needs, operands));
  } catch (const ConvertError& error) {
    throw ConvertError(located(error));
  } catch (const std::out_of_range&) {
    throw InvalidModel(located(std::out_of_range("an input or attribute has too few entries")));
  } catch (const std::length_error&) {
    throw InvalidModel(
        located(std::length_error("an input or attribute gives an impossible count")));
  }
}

Results Expansion::call_function(const Function& function, const OnnxOp& call, Graph& graph,
                                 std::vector<Operand> operands) {
  const size_t parameters = function.body->source().output_count();
  const auto is_graph = [](const auto& attribute) { return attribute.second.subgraph >= 0; };
  if (std::ranges::any_of(call.attributes, is_graph) ||
      std::ranges::any_of(function.defaults, is_graph)) {
    refuse("a function cannot take a graph; inline it with onnx.inliner");
  }
  if (operands.size() > parameters) invalid("the function takes only {} inputs", parameters);
  operands.resize(parameters);

  calls_.push_back(call.attributes);
  calls_.back().insert(function.defaults.begin(), function.defaults.end());
  const std::unique_ptr<Expansion, void (*)(Expansion*)> leave(
      this, [](Expansion* self) { self->calls_.pop_back(); });
  return expand(*function.body, graph, operands);
}

OnnxOp Expansion::with_references_resolved(const OnnxOp& op) const {
  OnnxOp resolved = op;
  for (const auto& [name, attribute] : op.attributes) {
    if (attribute.reference.empty()) continue;
    if (!calls_.empty() && calls_.back().contains(attribute.reference)) {
      resolved.attributes[name] = calls_.back().at(attribute.reference);
    } else {
      resolved.attributes.erase(name);
    }
  }
  return resolved;
}

}  // namespace nnplay::converter
