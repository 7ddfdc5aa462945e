// The numbers are the fields' in onnx.proto.
#include "converter/import/onnx/graph_writer.h"

#include <algorithm>
#include <unordered_set>

#include "converter/base/error.h"
#include "converter/ir/graph/primitives.h"

namespace nnplay::converter {
namespace {

/// Smaller tensors stay in the model, where shape inference can read them.
constexpr size_t kLeastExternalBytes = 1024;
/// So that a tensor can be mapped.
constexpr uint64_t kExternalAlignment = 4096;

using NameSet = std::unordered_set<std::string>;

std::string claim_name(NameSet& taken, const std::string& wanted) {
  std::string name = wanted;
  for (size_t suffix = taken.size(); !taken.insert(name).second; ++suffix) {
    name = fmt::format("{}_{}", wanted, suffix);
  }
  return name;
}

Encoder encode_declaration(const Declaration& declaration, const std::string& name) {
  Encoder message;
  message.text(1, name);
  if (!declaration.other_type.empty()) return message.text(2, declaration.other_type);
  if (declaration.kind != "tensor") return message;
  Encoder tensor;
  tensor.integer(1, declaration.onnx_type);
  if (declaration.shape) {
    Encoder shape;
    for (const auto& [extent, axis_name] : *declaration.shape) {
      Encoder axis;
      if (extent >= 0) axis.integer(1, extent);
      if (extent < 0 && !axis_name.empty()) axis.text(2, axis_name);
      shape.message(1, axis);
    }
    tensor.message(2, shape);
  }
  return message.message(2, Encoder().message(1, tensor));
}

/// Whether this is the data or the zero point of a node whose file had them in 4 bits.
bool takes_4_bits(const Use& use) {
  const auto* op = use.node->as<OnnxOp>();
  return op != nullptr && op->reads_4_bits &&
         (use.input == 0 || use.input == (op->type == "DequantizeLinear" ? 2 : 3));
}

Tensor packed_in_4_bits(const Tensor& tensor) {
  std::vector<uint8_t> bytes((tensor.count() + 1) / 2);
  for (int64_t i = 0; i < tensor.count(); ++i) {
    bytes[i / 2] |= (tensor.at<uint8_t>(i) & 15) << (i % 2 * 4);
  }
  return {ElementType::U8, {std::ssize(bytes)}, bytes.data()};
}

/// Encodes one graph. No name may occur twice, even in a subgraph, so they share `names`.
class GraphWriter {
 public:
  /// `captures` name the last inputs.
  GraphWriter(const Graph& graph, const std::vector<Declaration>& outputs,
              const std::vector<std::string>& captures, NameSet& names, ExternalData* external)
      : graph_(graph), outputs_(outputs), names_(names), external_(external) {
    const int own_inputs = graph.source().output_count() - static_cast<int>(captures.size());
    for (const Value input : graph.source().outputs()) {
      values_[input] = input.index < own_inputs ? claim(input) : captures[input.index - own_inputs];
    }
    for (size_t i = 0; i < outputs.size(); ++i) name_output(i, own_inputs);
    // Those that have a name keep it, whatever is made up for the others.
    for (const bool named : {true, false}) {
      for (Node* node : graph.nodes()) name_results(*node, named);
    }
  }

  Encoder as_graph(const std::string& name, const std::vector<Declaration>& inputs) {
    Encoder message = encode_nodes(1, true);
    message.text(2, name);
    for (int i = 0; i < std::ssize(inputs); ++i) {
      message.message(11, encode_declaration(inputs[i], values_.at(graph_.source().output(i))));
    }
    for (size_t i = 0; i < outputs_.size(); ++i) {
      message.message(12, encode_declaration(outputs_[i], output_names_[i]));
    }
    return message;
  }

  Encoder as_function() { return encode_nodes(7, false); }

 private:
  std::string claim(Value value) {
    const std::string& name = value.node->output_name(value.index);
    return claim_name(names_, name.empty() ? "value" : name);
  }

  /// An output gets an Identity of its own, unless its value can bear its name.
  void name_output(size_t index, int own_inputs) {
    const Value value = graph_.sink().input(index);
    const std::string& wanted = outputs_[index].name;
    const auto named = values_.find(value);
    const bool is_input = value.made_by<Source>() != nullptr && value.index < own_inputs;
    if (is_input && is_outermost_ && named->second == wanted) {
      output_names_.push_back(wanted);
      return;
    }
    output_names_.push_back(claim_name(names_, wanted.empty() ? "output" : wanted));
    if (named == values_.end() && value.node->output_name(value.index) == wanted) {
      values_[value] = output_names_.back();
    }
  }

  void name_results(Node& node, bool named) {
    const auto* op = node.as<OnnxOp>();
    for (const Value value : node.outputs()) {
      if (values_.contains(value) || node.output_name(value.index).empty() == named) continue;
      values_[value] = named || !value.uses().empty() ? claim(value) : "";
    }
    if (op != nullptr && named && !node.origins.empty()) {
      node_names_[&node] = claim_name(taken_by_nodes_, node.origins[0]);
    }
  }

  Encoder encode_nodes(uint32_t field, bool has_initializers) {
    Encoder message;
    for (const Node* node : graph_.nodes()) {
      const auto* constant = node->as<Constant>();
      if (constant == nullptr) {
        message.message(field, encode_node(*node));
      } else if (has_initializers) {
        add_initializer(message, node->output(), constant->tensor);
      } else {
        Encoder value;
        value.text(1, "value").message(5, encode_tensor(constant->tensor, ""));
        value.integer(20, Attribute::kTensor);
        message.message(
            field,
            Encoder().text(2, values_.at(node->output())).text(4, "Constant").message(5, value));
      }
    }
    for (size_t i = 0; i < output_names_.size(); ++i) {
      const std::string& value = values_.at(graph_.sink().input(i));
      if (value == output_names_[i]) continue;
      message.message(field,
                      Encoder().text(1, value).text(2, output_names_[i]).text(4, "Identity"));
    }
    return message;
  }

  void add_initializer(Encoder& message, Value value, const Tensor& tensor) {
    const std::string& name = values_.at(value);
    const auto packed_uses = std::ranges::count_if(value.uses(), takes_4_bits);
    const bool is_wide = packed_uses == 0 || packed_uses < std::ssize(value.uses());
    if (is_wide) message.message(5, encode_tensor(tensor, name));
    if (packed_uses == 0) return;
    in_4_bits_[value] = is_wide ? claim(value) : name;
    message.message(5, encode_tensor(tensor, in_4_bits_[value], true));
  }

  Encoder encode_tensor(const Tensor& tensor, const std::string& name, bool in_4_bits = false) {
    constexpr int64_t kOnnxUint4 = 21;
    constexpr int64_t kOnnxInt4 = 22;
    Encoder message;
    for (const int64_t extent : tensor.shape()) message.integer(1, extent);
    const int64_t type_in_4_bits = tensor.type() == ElementType::I8 ? kOnnxInt4 : kOnnxUint4;
    message.integer(2, in_4_bits ? type_in_4_bits : static_cast<int64_t>(tensor.type()))
        .text(8, name);
    const Tensor data = in_4_bits ? packed_in_4_bits(tensor) : tensor;
    if (external_ == nullptr || data.bytes().size() < kLeastExternalBytes) {
      return message.data(9, data);
    }
    Encoder& file = external_->contents;
    file.append(std::string(-file.size() % kExternalAlignment, '\0'));
    encode_entries(message, 13,
                   {{"location", external_->location},
                    {"offset", std::to_string(file.size())},
                    {"length", std::to_string(data.bytes().size())}});
    file.append(data);
    return message.integer(14, 1);
  }

  Encoder encode_node(const Node& node) {
    const OnnxOp& op = *node.as<OnnxOp>();
    Encoder message;
    for (int i = 0; i < op.input_count; ++i) {
      const Value input = node.input(i);
      const bool packed = takes_4_bits({const_cast<Node*>(&node), i}) && in_4_bits_.contains(input);
      message.text(1, !input ? "" : packed ? in_4_bits_.at(input) : values_.at(input));
    }
    // It would take even nameless outputs for a request to train.
    std::vector<Value> outputs = node.outputs();
    while (op.type == "BatchNormalization" && outputs.size() > 1 &&
           values_.at(outputs.back()).empty()) {
      outputs.pop_back();
    }
    for (const Value output : outputs) message.text(2, values_.at(output));
    if (node_names_.contains(&node)) message.text(3, node_names_.at(&node));
    message.text(4, op.type);
    for (const auto& [name, attribute] : op.attributes) {
      message.message(5, encode_attribute(node, name, attribute));
    }
    if (!op.doc.empty()) message.text(6, op.doc);
    if (!op.domain.empty()) message.text(7, op.domain);
    if (!op.overload.empty()) message.text(8, op.overload);
    encode_entries(message, 9, op.metadata);
    int count = 0;
    for (const Node* before : node.control_inputs()) {
      if (!node_names_.contains(before)) continue;
      encode_entries(message, 9,
                     {{fmt::format("{}{}", kAfterKey, count++), node_names_.at(before)}});
    }
    return message;
  }

  Encoder encode_attribute(const Node& node, const std::string& name, const Attribute& attribute) {
    Encoder message;
    if (!attribute.encoded.empty()) return message.append(attribute.encoded);
    // The reader has made a sparse tensor dense.
    const bool was_sparse = name == "sparse_value" && node.as<OnnxOp>()->type == "Constant";
    message.text(1, was_sparse ? "value" : name).integer(20, attribute.kind);
    if (!attribute.reference.empty()) return message.text(21, attribute.reference);
    const bool is_list = attribute.kind >= Attribute::kReals;
    for (const double real : attribute.reals)
      message.real(is_list ? 7 : 2, static_cast<float>(real));
    for (const int64_t integer : attribute.integers) message.integer(is_list ? 8 : 3, integer);
    for (const std::string& text : attribute.texts) message.text(is_list ? 9 : 4, text);
    if (attribute.tensor) message.message(5, encode_tensor(*attribute.tensor, ""));
    if (attribute.subgraph < 0) return message;

    std::vector<std::string> captures(attribute.captures);
    for (int i = 0; i < attribute.captures; ++i) {
      captures[i] = values_.at(node.input(attribute.first_capture + i));
    }
    GraphWriter body(*node.subgraphs[attribute.subgraph], attribute.outputs, captures, names_,
                     external_);
    return message.message(6, body.as_graph(name, attribute.inputs));
  }

  const Graph& graph_;
  const std::vector<Declaration>& outputs_;
  NameSet& names_;
  bool is_outermost_ = names_.empty();
  ExternalData* external_;
  ValueMap<std::string> values_;
  ValueMap<std::string> in_4_bits_;
  std::vector<std::string> output_names_;
  NameSet taken_by_nodes_;
  std::unordered_map<const Node*, std::string> node_names_;
};

}  // namespace

Encoder encode_graph(const OnnxModel& model, const Graph& graph, ExternalData* external) {
  NameSet names;
  return GraphWriter(graph, model.outputs, {}, names, external)
      .as_graph(model.graph_name.empty() ? "graph" : model.graph_name, model.inputs)
      .append(model.graph_description);
}

Encoder encode_function_nodes(const Graph& body, const std::vector<Declaration>& outputs) {
  NameSet names;
  return GraphWriter(body, outputs, {}, names, nullptr).as_function();
}

void encode_entries(Encoder& message, uint32_t field,
                    const std::map<std::string, std::string>& entries) {
  for (const auto& [key, value] : entries) {
    message.message(field, Encoder().text(1, key).text(2, value));
  }
}

}  // namespace nnplay::converter
