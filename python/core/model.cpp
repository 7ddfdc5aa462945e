// _core.Model: a loaded file, and what it says of itself as plain Python values.
#include "nnplay/nnplay.hpp"
#include "python/core/bindings.h"
#include "python/core/gil.h"
#include "python/core/options.h"
#include "python/core/text.h"

namespace nnplay::python {
namespace {

nb::dict describe_port(const nnp_port& port) {
  const auto axes = [&](const int64_t* values) {
    return std::vector<int64_t>(values, values + port.rank);
  };
  nb::dict fields;
  fields["name"] = to_str(port.name);
  fields["type"] = nnp_type_name(port.type);
  fields["shape"] = axes(port.shape);
  fields["min_shape"] = axes(port.min_shape);
  fields["max_shape"] = axes(port.max_shape);
  fields["axis_names"] = to_strs(std::span(port.axis_names, port.rank));
  fields["pixels"] = to_str(choice_name(kPixelsChoices, port.pixels));
  fields["yuv_matrix"] = to_str(choice_name(kYuvMatrixChoices, port.yuv_matrix));
  fields["yuv_range"] = to_str(choice_name(kYuvRangeChoices, port.yuv_range));
  fields["fit"] = to_str(choice_name(kFitChoices, port.fit));
  fields["fitted_size"] = nb::make_tuple(port.fitted_height, port.fitted_width);
  fields["rank_varies"] = (port.flags & NNP_PORT_RANK_VARIES) != 0;
  return fields;
}

template <auto kPortAt>
nb::list describe_ports(const Model& model) {
  nb::list ports;
  for (uint32_t i = 0; const nnp_port* port = kPortAt(model.get(), i); ++i) {
    ports.append(describe_port(*port));
  }
  return ports;
}

nb::list describe_steps(const Model& model) {
  nb::list steps;
  for (size_t i = 0; i < model.step_count(); ++i) {
    const nnp_step& step = model.step(i);
    const nb::list nodes = to_strs(std::span(step.nodes, step.node_count));
    steps.append(nb::make_tuple(step.kind, step.backend, nb::tuple(nodes)));
  }
  return steps;
}

nb::dict describe_metadata(const Model& model) {
  nb::dict metadata;
  for (const std::string& key : model.metadata_keys()) {
    metadata[to_str(key)] = to_str(model.metadata(key).value_or(""));
  }
  return metadata;
}

nb::bytes file_contents(const Model& model) {
  uint64_t size = 0;
  const void* data = nnp_model_file(model.get(), &size);
  return nb::bytes(data, size);
}

template <class Source>
Model load(const Source& source, const nb::dict& settings) {
  const std::vector<const nnp_layer*> layers = read_plugins(settings["plugins"]);
  const auto flag = [&](const char* name, uint32_t bit) {
    return nb::bool_(settings[name]) ? bit : 0;
  };
  const nnp_load_options options = {
      .flags = flag("map", NNP_LOAD_MAP) | flag("verify", NNP_LOAD_VERIFY_WEIGHTS),
      .layers = layers.data(),
      .layer_count = static_cast<uint32_t>(layers.size()),
      .max_steps = nb::cast<uint64_t>(settings["max_steps"]),
      .max_registers = nb::cast<uint64_t>(settings["max_registers"])};
  return without_gil([&] { return Model(source, options); });
}

Model load_file(const std::filesystem::path& path, const nb::dict& settings) {
  return load(path.string(), settings);
}

Model load_bytes(const nb::bytes& file, const nb::dict& settings) {
  return load(std::span(static_cast<const std::byte*>(file.data()), file.size()), settings);
}

}  // namespace

void bind_model(nb::module_& module) {
  nb::class_<Model>(module, "Model")
      .def("inputs", describe_ports<nnp_model_input>)
      .def("outputs", describe_ports<nnp_model_output>)
      .def("states", describe_ports<nnp_model_state>)
      .def("steps", describe_steps)
      .def("metadata", describe_metadata)
      .def("producer", [](const Model& model) { return to_str(model.producer()); })
      .def("format_version", &Model::format_version)
      .def("weight_bytes", &Model::weight_bytes)
      .def("file", file_contents);
  module.def("load_file", load_file);
  module.def("load_bytes", load_bytes);
}

}  // namespace nnplay::python
