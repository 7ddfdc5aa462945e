// nnplay::Graph and its handles, one to one. nnplay/_authoring/ makes them pleasant.
#include "nnplay/graph.hpp"

#include <algorithm>
#include <variant>

#include "converter/user_input/arguments.h"
#include "python/core/arrays.h"
#include "python/core/conversion.h"
#include "python/core/gil.h"
#include "python/core/options.h"
#include "python/core/text.h"

namespace nnplay::python {
namespace {

/// None stands for an absent input.
using OptionalValues = std::vector<std::optional<Graph::Value>>;

std::vector<Graph::Value> values_from(const OptionalValues& given) {
  std::vector<Graph::Value> values;
  values.reserve(given.size());
  for (const auto& value : given) values.push_back(value.value_or(Graph::Value{}));
  return values;
}

/// Reads a pair of a kind and a value, as _authoring/operands.py makes it.
Graph::Attribute attribute_from(nb::handle pair, const std::string& name) {
  const std::string kind = from_str(pair[0]);
  const nb::object value = pair[1];
  if (kind == "int") return nb::cast<int64_t>(value);
  if (kind == "float") return nb::cast<double>(value);
  if (kind == "str") return from_str(value);
  if (kind == "ints") return nb::cast<std::vector<int64_t>>(value);
  if (kind == "floats") return nb::cast<std::vector<float>>(value);
  if (kind == "tensor") return to_array(value, 0, name);
  if (kind == "graph") {
    return Graph::Subgraph{nb::cast<Graph>(value[0]),
                           nb::cast<std::vector<Graph::Value>>(value[1])};
  }
  return from_strs(value);
}

struct AttributeToPython {
  nb::object operator()(const std::string& text) const { return to_str(text); }
  nb::object operator()(const std::vector<std::string>& texts) const { return to_strs(texts); }
  nb::object operator()(const Array& array) const { return to_numpy(array.view()); }
  nb::object operator()(const Graph::Subgraph& subgraph) const {
    return nb::make_tuple(Graph(subgraph.body), subgraph.captures);
  }
  nb::object operator()(const auto& numbers) const { return nb::cast(numbers); }
};

nb::dict describe_attributes(const Graph::Node& node) {
  nb::dict attributes;
  for (const auto& [name, attribute] : node.attributes()) {
    attributes[to_str(name)] = std::visit(AttributeToPython{}, attribute.value);
  }
  return attributes;
}

nb::object describe_type(const Graph::Value& value) {
  const Graph::Type type = value.type();
  nb::list shape;
  for (const auto& [extent, name] : type.shape) {
    shape.append(extent >= 0 ? nb::cast(extent) : nb::object(to_str(name)));
  }
  return nb::make_tuple(nnp_type_name(type.element), nb::tuple(shape));
}

template <class Handle>
nb::class_<Handle> bind_handle(nb::module_& module, const char* name) {
  nb::class_<Handle> handle(module, name);
  handle.def("__bool__", &Handle::operator bool)
      .def(
          "__eq__", [](const Handle& x, const Handle& y) { return x == y; }, nb::is_operator())
      .def("__hash__", &Handle::hash)
      .def("name", [](const Handle& self) { return to_str(self.name()); });
  return handle;
}

void bind_graph_handles(nb::module_& module) {
  using Node = Graph::Node;
  using Value = Graph::Value;
  bind_handle<Node>(module, "Node")
      .def("op", [](const Node& node) { return to_str(node.op()); })
      .def("domain", [](const Node& node) { return to_str(node.domain()); })
      .def("opset", &Node::opset)
      .def("attributes", describe_attributes)
      .def("placement",
           [](const Node& node) {
             const std::optional<Backend> backend = node.placement();
             return backend ? nb::object(to_str(choice_name(kBackendChoices, *backend)))
                            : nb::none();
           })
      .def("inputs", &Node::inputs)
      .def("outputs", &Node::outputs)
      .def("control_inputs", &Node::control_inputs)
      .def("control_outputs", &Node::control_outputs);
  bind_handle<Value>(module, "Value")
      .def("node", &Value::node)
      .def("index", &Value::index)
      .def("uses",
           [](const Value& value) {
             nb::list uses;
             for (const auto& [node, input] : value.uses())
               uses.append(nb::make_tuple(Node(node), input));
             return uses;
           })
      .def("has_type", &Value::has_type)
      .def("type", describe_type)
      .def("constant", [](const Value& value) {
        const std::optional<Array> array = value.constant();
        return array ? to_numpy(array->view()) : nb::none();
      });
}

/// `like` is an empty array, which is passed only for its element type.
Graph::Type type_from(nb::handle name, nb::handle like, nb::handle shape) {
  Graph::Type type{to_array(like, 0, from_str(name)).type, {}};
  for (const nb::handle axis : shape) {
    type.shape.push_back(nb::isinstance<nb::str>(axis) ? Graph::Axis(from_str(axis))
                                                       : Graph::Axis(nb::cast<int64_t>(axis)));
  }
  return type;
}

nb::bytes to_bytes(const std::vector<std::byte>& bytes) {
  return nb::bytes(bytes.data(), bytes.size());
}

Graph::Node add_graph_node(Graph& graph, nb::handle op, const OptionalValues& inputs,
                           const nb::dict& given, nb::handle name, int outputs, nb::handle domain,
                           int64_t opset) {
  Graph::Attributes attributes;
  for (const auto& [key, pair] : given) {
    attributes.emplace(from_str(key), attribute_from(pair, from_str(key)));
  }
  return graph.add_node(from_str(op), values_from(inputs), attributes,
                        {from_str(name), outputs, from_str(domain), opset});
}

bool has_plugins(const Graph& graph, nb::handle paths) {
  const std::vector<const nnp_layer*> known = graph.layers();
  return std::ranges::all_of(read_plugins(paths), [&](const nnp_layer* layer) {
    return std::ranges::count(known, layer) > 0;
  });
}

/// The GIL is released, so it works on a copy that no other thread can edit.
nb::tuple compile_graph(const Graph& graph, const std::optional<std::filesystem::path>& output,
                        const nb::dict& options) {
  const auto copy = std::make_unique<const Graph>(graph);
  return compile({std::bind_front(&Graph::compile, copy.get()),
                  std::bind_front(&Graph::compile_to_memory, copy.get())},
                 output, options);
}

void bind_graph_edits(nb::class_<Graph>& graph) {
  using Node = Graph::Node;
  using Value = Graph::Value;
  using Text = nb::handle;
  graph
      .def("add_input",
           [](Graph& g, Text name, nb::handle like, nb::handle shape) {
             return g.add_input(from_str(name), type_from(name, like, shape));
           })
      .def("remove_input", &Graph::remove_input)
      .def("add_output",
           [](Graph& g, const Value& x, Text name) { g.add_output(x, from_str(name)); })
      .def("add_typed_output",
           [](Graph& g, const Value& x, Text name, nb::handle like, nb::handle shape) {
             g.add_output(x, from_str(name), type_from(name, like, shape));
           })
      .def("rename_output",
           [](Graph& g, Text name, Text new_name) {
             g.rename_output(from_str(name), from_str(new_name));
           })
      .def("remove_output", [](Graph& g, Text name) { g.remove_output(from_str(name)); })
      .def("add_constant",
           [](Graph& g, nb::handle array, Text name) {
             return g.add_constant(to_array(array, 0, from_str(name)), from_str(name));
           })
      .def("rename", [](Graph& g, const Value& x, Text name) { g.rename(x, from_str(name)); })
      .def("add_node", add_graph_node)
      .def("copy_node",
           [](Graph& g, const Node& node, const OptionalValues& inputs) {
             return g.copy_node(node, values_from(inputs));
           })
      .def("remove_node", &Graph::remove_node)
      .def("prune", &Graph::prune)
      .def("set_attribute",
           [](Graph& g, const Node& node, Text name, nb::handle pair) {
             g.set_attribute(node, from_str(name), attribute_from(pair, from_str(name)));
           })
      .def("remove_attribute",
           [](Graph& g, const Node& node, Text name) { g.remove_attribute(node, from_str(name)); })
      .def(
          "place",
          [](Graph& g, const Node& node, const std::optional<std::string>& name) {
            g.place(node, name ? std::optional(parse_choice(kBackendChoices, "backend", *name))
                               : std::nullopt);
          },
          nb::arg(), nb::arg().none())
      .def("add_edge", &Graph::add_edge)
      .def("update_edge", &Graph::update_edge)
      .def("remove_edge", &Graph::remove_edge)
      .def("replace_uses", &Graph::replace_uses)
      .def("add_control_edge", &Graph::add_control_edge)
      .def("remove_control_edge", &Graph::remove_control_edge)
      .def("add_function_library",
           [](Graph& g, nb::handle library) { g.add_function_library(onnx_source(library)); })
      .def("add_plugins", [](Graph& g, nb::handle paths) { g.add_layers(read_plugins(paths)); })
      .def("has_plugins", has_plugins)
      .def("set_opset", &Graph::set_opset)
      .def("set_metadata",
           [](Graph& g, nb::handle given) { g.set_metadata(from_str_dict(given)); });
}

}  // namespace

void bind_graph(nb::module_& module) {
  bind_graph_handles(module);
  module.def("load_graph", [](nb::handle onnx) {
    const OnnxSource source = onnx_source(onnx);
    return without_gil([&] { return Graph(source); });
  });
  nb::class_<Graph> graph(module, "Graph");
  bind_graph_edits(graph);
  graph.def(nb::init<>())
      .def("copy", [](const Graph& g) { return g; })
      .def("source", &Graph::source)
      .def("sink", &Graph::sink)
      .def("nodes", &Graph::nodes)
      .def("output_names", [](const Graph& g) { return to_strs(g.output_names()); })
      .def("node", [](const Graph& g, nb::handle name) { return g.node(from_str(name)); })
      .def("value", [](const Graph& g, nb::handle name) { return g.value(from_str(name)); })
      .def("opset", &Graph::opset)
      .def("metadata",
           [](const Graph& g) {
             nb::dict metadata;
             for (const auto& [key, value] : g.metadata()) metadata[to_str(key)] = to_str(value);
             return metadata;
           })
      .def("compile", compile_graph, nb::arg().none(), nb::arg())
      .def("save", [](const Graph& g, const std::filesystem::path& path,
                      bool external_data) { g.save(path.string(), external_data); })
      .def("to_onnx", [](const Graph& g) { return to_bytes(g.to_onnx()); })
      .def("draft_onnx", [](const Graph& g) { return to_bytes(g.to_draft_onnx()); });
}

}  // namespace nnplay::python
