#include "converter/import/onnx/link.h"

#include <unordered_map>

#include "converter/base/error.h"
#include "converter/ir/graph/primitives.h"

namespace nnplay::converter {
namespace {

class Linker {
 public:
  /// In a subgraph, a name that nothing defines belongs to a graph around it.
  Linker(const GraphProto& proto, const Opsets& opsets, bool nested)
      : proto_(proto), opsets_(opsets), nested_(nested), states_(proto.nodes.size()) {
    for (const Declaration& input : proto.inputs) {
      if (!input.name.empty() && values_.contains(input.name)) {
        invalid("the model has two inputs named \"{}\"; rename one", input.name);
      }
      define(input.name, graph->add_input({}));
    }
    for (size_t i = 0; i < proto.nodes.size(); ++i) {
      for (const std::string& name : proto.nodes[i].outputs) {
        if (name.empty()) continue;
        if (values_.contains(name) || !producers_.emplace(name, i).second) {
          invalid("the model defines the tensor \"{}\" twice", name);
        }
      }
    }
    for (size_t i = 0; i < proto.nodes.size(); ++i) add_after_producers(i);
    for (const Declaration& output : proto.outputs) graph->add_output(find(output.name));
    if (proto.keeps_unused) {
      for (const auto& [name, tensor] : proto.initializers) find(name);
    } else {
      for (Node* node : graph->nodes()) graph->prune(*node);
    }
    for (const std::string& name : proto.widened) check_widened(name);
  }

  std::shared_ptr<Graph> graph = std::make_shared<Graph>(nullptr);
  /// The names of the inputs that follow the declared ones.
  std::vector<std::string> captures;

 private:
  struct State {
    enum { kWaiting, kVisiting, kAdded } progress = kWaiting;
    OnnxOp op;
    /// The node's own inputs and its subgraphs' captures, and how many have been seen to.
    std::vector<std::string> inputs;
    size_t ready = 0;
    std::vector<std::shared_ptr<Graph>> subgraphs;
  };

  void define(const std::string& name, Value value) {
    value.node->output_name(value.index) = name;
    if (!name.empty()) values_[name] = value;
  }

  Value find(const std::string& name) {
    if (const auto known = values_.find(name); known != values_.end()) return known->second;
    if (const auto found = proto_.initializers.find(name); found != proto_.initializers.end()) {
      const Tensor& tensor = found->second;
      const TensorType type{tensor.type(), shape_of(tensor.shape())};
      define(name, graph->add_node(Constant{tensor}, {}, {type}).output());
    } else if (nested_ && !name.empty()) {
      captures.push_back(name);
      define(name, graph->add_input({}));
    } else {
      invalid("the model has no tensor \"{}\"", name);
    }
    return values_[name];
  }

  /// Only to what decodes them are 8 bits as good as the 4 that the file has.
  void check_widened(const std::string& name) const {
    const auto found = values_.find(name);
    if (found == values_.end() || found->second.node->is_removed()) return;
    for (const Use& use : found->second.uses()) {
      const auto* op = use.node->as<OnnxOp>();
      if (op == nullptr || (op->type != "DequantizeLinear" && op->type != "GatherBlockQuantized")) {
        refuse(
            "tensor \"{}\": int4 and uint4 are supported only as weights that are dequantised; "
            "export the model with activations of 8 bits or more",
            name);
      }
    }
  }

  void begin_visit(size_t index) {
    const NodeProto& node = proto_.nodes[index];
    State& state = states_[index] = {State::kVisiting, node.op, node.inputs};
    state.op.input_count = static_cast<int>(node.inputs.size());
    state.op.reads_4_bits = !node.inputs.empty() && proto_.widened.contains(node.inputs[0]);
    if (const auto opset = opsets_.find(node.op.domain); opset != opsets_.end()) {
      state.op.opset = opset->second;
    }
    state.subgraphs.resize(node.subgraphs.size());
    for (auto& [name, attribute] : state.op.attributes) {
      if (attribute.subgraph < 0) continue;
      const GraphProto& proto = node.subgraphs[attribute.subgraph];
      const Linker body(proto, opsets_, true);
      attribute.inputs = proto.inputs;
      attribute.outputs = proto.outputs;
      state.subgraphs[attribute.subgraph] = body.graph;
      attribute.first_capture = static_cast<int>(state.inputs.size());
      attribute.captures = static_cast<int>(body.captures.size());
      state.inputs.insert(state.inputs.end(), body.captures.begin(), body.captures.end());
    }
  }

  /// A depth-first walk with a stack of its own: a chain in reverse order can be very deep.
  void add_after_producers(size_t root) {
    if (states_[root].progress == State::kAdded) return;
    begin_visit(root);
    for (std::vector<size_t> stack = {root}; !stack.empty();) {
      State& state = states_[stack.back()];
      if (state.ready == state.inputs.size()) {
        add(proto_.nodes[stack.back()], state);
        stack.pop_back();
        continue;
      }
      const auto producer = producers_.find(state.inputs[state.ready++]);
      if (producer == producers_.end()) continue;
      const auto progress = states_[producer->second].progress;
      if (progress == State::kVisiting) invalid("tensor \"{}\" depends on itself", producer->first);
      if (progress == State::kWaiting) begin_visit(stack.emplace_back(producer->second));
    }
  }

  void add(const NodeProto& proto, State& state) {
    std::vector<Value> inputs;
    inputs.reserve(state.inputs.size());
    for (const std::string& name : state.inputs)
      inputs.push_back(name.empty() ? Value{} : find(name));
    Node& node =
        graph->add_node(std::move(state.op), inputs, std::vector<TensorType>(proto.outputs.size()));
    for (int i = 0; i < node.output_count(); ++i) define(proto.outputs[i], node.output(i));
    // A node without a name goes by that of its first output.
    node.origins = {proto.name};
    for (const std::string& output : proto.outputs) {
      if (node.origins[0].empty()) node.origins[0] = output;
    }
    node.subgraphs = std::move(state.subgraphs);
    state = {State::kAdded};
  }

  const GraphProto& proto_;
  const Opsets& opsets_;
  bool nested_;
  std::vector<State> states_;
  std::unordered_map<std::string, size_t> producers_;
  std::unordered_map<std::string, Value> values_;
};

}  // namespace

std::shared_ptr<Graph> link(const GraphProto& proto, const Opsets& opsets) {
  return Linker(proto, opsets, false).graph;
}

void FunctionLibrary::add(const std::string& domain, const std::string& name,
                          const std::string& overload, const Function& function) {
  const auto entry = functions_.insert({{domain, name, overload}, function}).first;
  if (entry->second.definition != function.definition || entry->second.opsets != function.opsets) {
    invalid("the function {}.{} has two different definitions; keep one, or rename the other",
            domain, name);
  }
}

void FunctionLibrary::merge(const FunctionLibrary& other) {
  FunctionLibrary both = *this;
  for (const auto& [key, function] : other.functions_) both.add(key[0], key[1], key[2], function);
  *this = std::move(both);
}

const Function* FunctionLibrary::find(const OnnxOp& op) const {
  if (functions_.empty()) return nullptr;
  const auto found = functions_.find({op.domain, op.type, op.overload});
  return found == functions_.end() ? nullptr : &found->second;
}

}  // namespace nnplay::converter
