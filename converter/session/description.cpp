#include "converter/session/description.h"

#include "converter/import/onnx/model.h"
#include "converter/import/onnx/wire.h"
#include "nnplay/nnplay.hpp"

namespace nnplay::session {
namespace {

std::vector<Port> declared_ports(const std::vector<converter::Declaration>& declarations) {
  std::vector<Port> ports;
  for (const converter::Declaration& declared : declarations) {
    Port& port = ports.emplace_back(Port{declared.name, declared.onnx_type});
    if (!declared.shape) continue;
    port.shape.emplace();
    for (const auto& [extent, name] : *declared.shape) port.shape->push_back({extent, name});
  }
  return ports;
}

std::vector<Port> compiled_ports(const Model& model, decltype(&nnp_model_input) port_at) {
  std::vector<Port> ports;
  for (uint32_t i = 0; const nnp_port* port = port_at(model.get(), i); ++i) {
    std::vector<Axis> shape(port->rank);
    for (uint32_t axis = 0; axis < port->rank; ++axis) {
      shape[axis] = {port->shape[axis], port->shape[axis] < 0 ? port->axis_names[axis] : ""};
    }
    ports.push_back({port->name, port->type, shape});
  }
  return ports;
}

Metadata metadata_of(const converter::OnnxModel& model) {
  using namespace converter;
  Metadata metadata{.graph_name = model.graph_name, .custom = model.metadata};
  for (Message message = message_of(model.description); message.next();) {
    switch (message.tag_and_type()) {
      case bytes_field(2): metadata.producer = message.get_string(); break;
      case bytes_field(4): metadata.domain = message.get_string(); break;
      case varint_field(5): metadata.version = message.get_int64(); break;
      case bytes_field(6): metadata.description = message.get_string(); break;
      default: message.skip();
    }
  }
  for (Message message = message_of(model.graph_description); message.next(10);) {
    metadata.graph_description = message.get_string();
  }
  return metadata;
}

void attach_labels(Description& description) {
  for (Port& port : description.outputs) {
    port.labels = take_labels(description.metadata.custom, port.name);
  }
}

}  // namespace

Description describe(const converter::OnnxModel& model) {
  Description description{declared_ports(model.inputs), declared_ports(model.overridable),
                          declared_ports(model.outputs), metadata_of(model)};
  attach_labels(description);
  return description;
}

void describe_as_compiled(const Model& model, Description& description) {
  description.inputs = compiled_ports(model, nnp_model_input);
  description.outputs = compiled_ports(model, nnp_model_output);
  for (const std::string& key : model.metadata_keys()) {
    description.metadata.custom[key] = model.metadata(key).value_or("");
  }
  attach_labels(description);
}

}  // namespace nnplay::session
