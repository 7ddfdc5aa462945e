// Reads ModelProto and the messages inside it. The numbers are the fields' in onnx.proto.
#include <algorithm>

#include "converter/base/budget.h"
#include "converter/base/error.h"
#include "converter/base/foreign_formats.h"
#include "converter/import/onnx/census.h"
#include "converter/import/onnx/encoder.h"
#include "converter/import/onnx/link.h"
#include "converter/import/onnx/wire.h"

namespace nnplay::converter {
namespace {

std::string domain_of(const std::string& written) { return written == "ai.onnx" ? "" : written; }

void read_opset(Message message, Opsets& opsets) {
  std::string domain;
  int64_t version = 0;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case bytes_field(1): domain = domain_of(message.get_string()); break;
      case varint_field(2): version = message.get_int64(); break;
      default: message.skip();
    }
  }
  opsets[domain] = std::max(opsets[domain], version);
}

Declaration::Axis read_axis(Message message) {
  Declaration::Axis axis;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case varint_field(1): axis.extent = message.get_int64(); break;
      case bytes_field(2): axis.name = message.get_string(); break;
      default: message.skip();
    }
  }
  return axis;
}

void read_tensor_type(Message message, Declaration& declaration) {
  declaration.kind = "tensor";
  while (message.next()) {
    switch (message.tag_and_type()) {
      case varint_field(1): declaration.onnx_type = message.get_int32(); break;
      case bytes_field(2):
        declaration.shape.emplace();
        for (Message shape = message.get_message();
             shape.next(1, protozero::pbf_wire_type::length_delimited);) {
          declaration.shape->push_back(read_axis(shape.get_message()));
        }
        break;
      default: message.skip();
    }
  }
}

void read_type(std::string_view bytes, Declaration& declaration) {
  for (Message message = message_of(bytes); message.next();) {
    switch (message.tag_and_type()) {
      case bytes_field(1): read_tensor_type(message.get_message(), declaration); continue;
      case bytes_field(4): declaration.kind = "sequence"; break;
      case bytes_field(5): declaration.kind = "map"; break;
      case bytes_field(8): declaration.kind = "sparse tensor"; break;
      case bytes_field(9): declaration.kind = "optional"; break;
      default: break;
    }
    message.skip();
  }
  if (declaration.kind != "tensor") declaration.other_type = bytes;
}

/// Keeps the current field, a string or a message, for the writer.
void keep_field(Message& message, std::string& fields) {
  const uint32_t number = message.tag();
  fields += Encoder().text(number, get_bytes(message)).str();
}

/// `written` is the attribute's type, which the earliest files leave out.
Attribute::Kind attribute_kind(const Attribute& attribute, int64_t written) {
  if (written > 0 && written <= Attribute::kTexts) return static_cast<Attribute::Kind>(written);
  if (attribute.tensor) return Attribute::kTensor;
  if (attribute.subgraph >= 0) return Attribute::kGraph;
  return Attribute::kUnknown;
}

Declaration read_declaration(Message message) {
  Declaration declaration;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case bytes_field(1): declaration.name = message.get_string(); break;
      case bytes_field(2): read_type(get_bytes(message), declaration); break;
      default: message.skip();
    }
  }
  return declaration;
}

/// Before it, every initializer had to be listed as an input.
constexpr int64_t kFirstIrWithDefaults = 4;

/// One that is not listed as an input gets the type and shape of its value. An unknown name is left
/// for the options that use it to refuse.
void make_input(GraphProto& graph, const std::string& name) {
  const auto initializer = graph.initializers.extract(name);
  if (!initializer || std::ranges::count(graph.inputs, name, &Declaration::name) > 0) return;
  const Tensor& value = initializer.mapped();
  std::vector<Declaration::Axis> shape;
  for (const int64_t extent : value.shape()) shape.push_back({extent});
  graph.inputs.push_back({name, "tensor", static_cast<int32_t>(value.type()), shape});
}

class ModelReader {
 public:
  /// What it `copies` does not depend on the source any longer.
  ModelReader(const OnnxSource& source, bool copies)
      : path_(source.name()), tensors_(source), copies_(copies) {}

  OnnxModel read(const std::vector<std::string>& outputs, bool keeps_unused,
                 const std::set<std::string>& fed = {}) {
    const std::string_view bytes = tensors_.file()->bytes();
    reject_other_formats(bytes);
    OnnxModel model{.file = copies_ ? nullptr : tensors_.file()};
    std::optional<GraphProto> graph;
    Opsets opsets;
    std::vector<std::string_view> functions;
    try {
      for (Message message = message_of(bytes); message.next();) {
        switch (message.tag_and_type()) {
          case varint_field(1): model.ir_version = message.get_int64(); break;
          case bytes_field(2):
          case bytes_field(3):
          case bytes_field(4):
          case bytes_field(6): keep_field(message, model.description); break;
          case varint_field(5):
            model.description += Encoder().integer(5, message.get_int64()).str();
            break;
          case bytes_field(7): graph = read_graph(message.get_message(), 0); break;
          case bytes_field(8): read_opset(message.get_message(), opsets); break;
          case bytes_field(14): model.metadata.insert(read_entry(message.get_message())); break;
          case bytes_field(25): functions.push_back(get_bytes(message)); break;
          default: message.skip();
        }
      }
      for (const std::string_view function : functions)
        read_function(function, opsets, model.functions);
    } catch (const protozero::exception&) {
      if (model.ir_version <= 0) not_onnx(guess_from_name(path_));
      cut_off();
    }
    // The opsets follow the graph, so a file can end neatly before either.
    if (!graph || opsets.empty()) {
      model.ir_version > 0 ? cut_off() : not_onnx(guess_from_name(path_));
    }

    for (const std::string& name : fed) make_input(*graph, name);
    const auto is_initializer = [&](const Declaration& input) {
      return graph->initializers.contains(input.name);
    };
    if (model.ir_version >= kFirstIrWithDefaults) {
      std::ranges::copy_if(graph->inputs, std::back_inserter(model.overridable), is_initializer);
    }
    std::erase_if(graph->inputs, is_initializer);
    if (!outputs.empty()) graph->outputs.clear();
    for (const std::string& name : outputs) graph->outputs.push_back({.name = name});
    graph->keeps_unused = keeps_unused;
    model.graph = link(*graph, opsets);
    model.opsets = opsets;
    model.graph_name = graph->name;
    model.graph_description = graph->description;
    model.inputs = graph->inputs;
    model.outputs = graph->outputs;
    model.node_count = node_count_;
    model.paths = tensors_.paths();
    return model;
  }

  FunctionLibrary read_library() {
    const std::string_view bytes = tensors_.file()->bytes();
    reject_other_formats(bytes);
    FunctionLibrary library;
    Opsets opsets;
    std::vector<std::string_view> functions;
    // A FunctionProto begins with its name, where a model has a number.
    const bool is_one_function = static_cast<uint8_t>(bytes[0]) == bytes_field(1);
    if (is_one_function) functions.push_back(bytes);
    try {
      for (Message message = message_of(bytes); !is_one_function && message.next();) {
        switch (message.tag_and_type()) {
          case bytes_field(8): read_opset(message.get_message(), opsets); break;
          case bytes_field(25): functions.push_back(get_bytes(message)); break;
          default: message.skip();
        }
      }
      for (const std::string_view function : functions) read_function(function, opsets, library);
    } catch (const protozero::exception&) {
      not_onnx(", or it is cut off or damaged");
    }
    if (functions.empty()) {
      refuse("\"{}\" defines no functions; put them in the model's `functions`", path_);
    }
    return library;
  }

 private:
  [[noreturn]] void not_onnx(std::string_view hint) const {
    refuse("\"{}\" is not an ONNX model{}", path_, hint);
  }

  [[noreturn]] void cut_off() const {
    refuse("\"{}\" is cut off or damaged ({} bytes); download or export it again", path_,
           tensors_.file()->bytes().size());
  }

  void reject_other_formats(std::string_view bytes) const {
    const std::string_view what = foreign_format(bytes);
    if (!what.empty()) not_onnx(fmt::format(": {}", what));
  }

  Tensor kept(const Tensor& tensor) const {
    return copies_ ? Tensor(tensor.type(), tensor.shape(), tensor.bytes().data()) : tensor;
  }

  std::pair<std::string, Attribute> read_attribute(std::string_view bytes, NodeProto& node,
                                                   int depth) {
    std::string name;
    Attribute attribute;
    int64_t kind = 0;
    for (Message message = message_of(bytes); message.next();) {
      switch (message.tag_and_type()) {
        case bytes_field(1): name = message.get_string(); break;
        case float_field(2):
        case float_field(7): attribute.reals.push_back(message.get_float()); break;
        case bytes_field(7):
          for (const float value : message.get_packed_float()) attribute.reals.push_back(value);
          break;
        case varint_field(3):
        case varint_field(8):
        case bytes_field(8): append_integers(message, attribute.integers); break;
        case bytes_field(4):
        case bytes_field(9): attribute.texts.push_back(message.get_string()); break;
        case bytes_field(5): attribute.tensor = tensors_.read(message.get_message()).tensor; break;
        case bytes_field(6):
          if (attribute.subgraph >= 0) invalid("the attribute \"{}\" has two graphs", name);
          attribute.subgraph = static_cast<int>(node.subgraphs.size());
          node.subgraphs.push_back(read_graph(message.get_message(), depth + 1));
          break;
        case varint_field(20): kind = message.get_enum(); break;
        case bytes_field(21): attribute.reference = message.get_string(); break;
        case bytes_field(22):
          attribute.tensor = tensors_.read_sparse(message.get_message()).tensor;
          break;
        default: message.skip();
      }
    }
    if (attribute.tensor) attribute.tensor = kept(*attribute.tensor);
    attribute.kind = attribute_kind(attribute, kind);
    if (attribute.kind == Attribute::kUnknown) attribute.encoded = bytes;
    // Writers built on proto3 leave out a single float, integer or string that is zero or empty.
    if (kind == 1) attribute.reals.resize(1);
    if (kind == 2) attribute.integers.resize(1);
    if (kind == 3) attribute.texts.resize(1);
    if (node.op.attributes.contains(name) && attribute.subgraph >= 0) {
      invalid("a node has two attributes \"{}\"", name);
    }
    return {name, attribute};
  }

  NodeProto read_node(Message message, int depth) {
    NodeProto node;
    check_node_count(++node_count_);
    while (message.next()) {
      switch (message.tag_and_type()) {
        case bytes_field(1): node.inputs.push_back(message.get_string()); break;
        case bytes_field(2): node.outputs.push_back(message.get_string()); break;
        case bytes_field(3): node.name = message.get_string(); break;
        case bytes_field(4): node.op.type = message.get_string(); break;
        case bytes_field(5):
          node.op.attributes.insert(read_attribute(get_bytes(message), node, depth));
          break;
        case bytes_field(6): node.op.doc = message.get_string(); break;
        case bytes_field(7): node.op.domain = domain_of(message.get_string()); break;
        case bytes_field(8): node.op.overload = message.get_string(); break;
        case bytes_field(9): node.op.metadata.insert(read_entry(message.get_message())); break;
        default: message.skip();
      }
    }
    return node;
  }

  GraphProto read_graph(Message message, int depth) {
    check_nesting(depth);
    GraphProto graph;
    const auto add = [&](const NamedTensor& named) {
      graph.initializers[named.name] = kept(named.tensor);
      if (named.is_widened) graph.widened.insert(named.name);
    };
    // A Tensor holds only numbers, so a list of labels becomes a Constant node.
    const auto add_dense = [&](Message tensor) {
      const auto strings = read_strings(tensor);
      if (!strings) return add(tensors_.read(tensor, true));
      const Attribute value{.kind = Attribute::kTexts, .texts = strings->second};
      graph.nodes.push_back({.op = {.type = "Constant", .attributes = {{"value_strings", value}}},
                             .outputs = {strings->first}});
    };
    while (message.next()) {
      switch (message.tag_and_type()) {
        case bytes_field(1): graph.nodes.push_back(read_node(message.get_message(), depth)); break;
        case bytes_field(2): graph.name = message.get_string(); break;
        case bytes_field(10):
        case bytes_field(16): keep_field(message, graph.description); break;
        case bytes_field(5): add_dense(message.get_message()); break;
        case bytes_field(11):
          graph.inputs.push_back(read_declaration(message.get_message()));
          break;
        case bytes_field(12):
          graph.outputs.push_back(read_declaration(message.get_message()));
          break;
        case bytes_field(15): add(tensors_.read_sparse(message.get_message())); break;
        default: message.skip();
      }
    }
    return graph;
  }

  void read_function(std::string_view bytes, Opsets opsets, FunctionLibrary& library) {
    GraphProto body;
    NodeProto header;
    Opsets own_opsets;
    for (Message message = message_of(bytes); message.next();) {
      switch (message.tag_and_type()) {
        case bytes_field(1): header.op.type = message.get_string(); break;
        case bytes_field(4): body.inputs.push_back({.name = message.get_string()}); break;
        case bytes_field(5): body.outputs.push_back({.name = message.get_string()}); break;
        case bytes_field(7): body.nodes.push_back(read_node(message.get_message(), 0)); break;
        case bytes_field(9): read_opset(message.get_message(), own_opsets); break;
        case bytes_field(10): header.op.domain = domain_of(message.get_string()); break;
        case bytes_field(11):
          header.op.attributes.insert(read_attribute(get_bytes(message), header, 0));
          break;
        case bytes_field(13): header.op.overload = message.get_string(); break;
        default: message.skip();
      }
    }
    own_opsets.merge(opsets);
    Function function{link(body, own_opsets), header.op.attributes, bytes, {}, tensors_.file()};
    if (copies_) {
      const auto copy = std::make_shared<std::string>(bytes);
      function.definition = *copy;
      function.file = copy;
    }
    for (const Node* node : function.body->nested_nodes()) {
      if (const auto* op = node->as<OnnxOp>()) function.opsets[op->domain] = op->opset;
    }
    library.add(header.op.domain, header.op.type, header.op.overload, function);
  }

  std::string path_;
  TensorReader tensors_;
  bool copies_;
  int64_t node_count_ = 0;
};

}  // namespace

OnnxModel read_onnx(const OnnxSource& source, const std::vector<std::string>& outputs,
                    const std::set<std::string>& fed) {
  if (source.model() != nullptr) return needed_part(*source.model(), outputs);
  return ModelReader(source, /*copies=*/false).read(outputs, /*keeps_unused=*/false, fed);
}

OnnxModel read_onnx_to_edit(const OnnxSource& source) {
  if (source.model() != nullptr) return needed_part(*source.model());
  return ModelReader(source, /*copies=*/true).read({}, /*keeps_unused=*/true);
}

FunctionLibrary read_function_library(const OnnxSource& source) {
  return ModelReader(source, /*copies=*/true).read_library();
}

}  // namespace nnplay::converter
