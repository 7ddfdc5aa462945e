#include "converter/import/boundary/boundary.h"

#include <algorithm>
#include <cctype>
#include <cmath>

namespace nnplay::converter {
namespace {

bool contains(const std::vector<std::string>& names, const std::string& name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

void check_name(const char* option, const std::string& name, const char* kind,
                const std::vector<std::string>& known) {
  if (contains(known, name)) return;
  std::string list;
  for (const std::string& each : known) list += (list.empty() ? "\"" : ", \"") + each + "\"";
  refuse("{} names \"{}\", but the model's {} are: {}", option, name, kind,
         list.empty() ? "none" : list);
}

/// The size to plan and tune a dynamic axis for. It never limits the sizes that can be run.
int64_t guessed_extent(std::string name, int axis, int rank) {
  constexpr int64_t kPictureSide = 224;
  constexpr int64_t kSequenceLength = 128;
  std::transform(name.begin(), name.end(), name.begin(),
                 [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
  if (name.find("batch") != std::string::npos || (axis == 0 && rank > 1)) return 1;
  return rank == 4 ? kPictureSide : kSequenceLength;
}

/// Axes with one name get the typical size of the first, which tools then give them all.
int64_t typical_extent(const OnnxModel& model, const std::string& name, int axis, int rank) {
  for (const Declaration& input : model.inputs) {
    for (int at = 0; !name.empty() && input.shape && at < std::ssize(*input.shape); ++at) {
      if ((*input.shape)[at].name != name) continue;
      return guessed_extent(name, at, static_cast<int>(input.shape->size()));
    }
  }
  return guessed_extent(name, axis, rank);
}

Shape input_shape(Graph& graph, const OnnxModel& model, const Declaration& input,
                  const ConvertOptions& options, Port& port) {
  const std::vector<SizeRange> ranges = axis_ranges(input, options);
  const int rank = static_cast<int>(ranges.size());
  if (rank > kMaxRank) refuse("it has rank {}, and the limit is {}", rank, kMaxRank);
  Shape shape;
  for (int axis = 0; axis < rank; ++axis) {
    const auto [least, most] = ranges[axis];
    if (least < 0 || most < least) refuse("axis {} cannot be from {} to {}", axis, least, most);
    port.axis_names.push_back(input.shape ? (*input.shape)[axis].name : "");
    shape.push_back(
        graph.add_symbol({.name = fmt::format("{}[{}]", input.name, axis),
                          .min = least,
                          .max = most,
                          .typical = typical_extent(model, port.axis_names[axis], axis, rank),
                          .from_data = false}));
  }
  return shape;
}

Operand frozen_input(Graph& graph, const Declaration& input, const Array& array) {
  const ElementType given_type = element_type_of(array.type);
  if (checked_count(array.shape) * size_of(given_type) != std::ssize(array.data)) {
    refuse("the data given for it does not match its own shape");
  }
  const Value given = widened(constant(graph, {given_type, array.shape, array.data.data()})).value;
  Operand operand = converted(given, element_type_of(input.onnx_type));
  const Tensor before = *tensor_of(given);
  const Tensor after = *tensor_of(operand.value);
  for (int64_t i = 0; i < before.count(); ++i) {
    const bool is_kept = is_float(operand.declared)
                             ? std::isinf(after.real(i)) == std::isinf(before.real(i))
                             : after.real(i) == before.real(i);
    if (is_kept) continue;
    refuse("--const gives it values that are not {}, such as {}", name_of(operand.declared),
           before.real(i));
  }
  if (!input.shape) return operand;

  // A single value fills the input, whose dynamic axes are then 1.
  const bool fills = array.shape.empty();
  bool fits = fills || array.shape.size() == input.shape->size();
  Shape shape;
  for (const auto& [extent, name] : *input.shape) {
    fits = fits && (fills || extent < 0 || extent == array.shape[shape.size()]);
    shape.emplace_back(extent >= 0 ? extent : fills ? 1 : -1);
  }
  if (!fits) {
    refuse("--const gives it the shape {}, but it has {}", to_string(given.shape()),
           to_string(shape));
  }
  if (fills) operand.value = broadcast_to(operand.value, shape);
  return operand;
}

/// The order of the axes that --layout gives the caller.
template <class List>
List channels_moved_last(List list) {
  if (list.size() < 3) refuse("--layout needs 3 axes or more, but it has {}", list.size());
  std::rotate(list.begin() + 1, list.begin() + 2, list.end());
  return list;
}

Operand make_input(Graph& graph, const OnnxModel& model, const Declaration& input,
                   const ConvertOptions& options, const Ties& ties, Interface& interface) {
  if (input.kind != "tensor") {
    refuse("it is {}, and only tensors can be passed; export the model with tensor inputs",
           input.kind.empty() ? "of no type" : "a " + input.kind);
  }
  if (options.constants.contains(input.name)) {
    return frozen_input(graph, input, options.constants.at(input.name));
  }
  Port described{input.name};
  const TensorType type{element_type_of(input.onnx_type),
                        input_shape(graph, model, input, options, described)};
  if (is_state(options, input.name)) {
    return {widened(add_state_input(graph, described, type, options, ties)).value, type.element};
  }
  Port& port = interface.inputs.emplace_back(described);
  Value value;
  if (options.images.contains(input.name)) {
    const TensorType computed{computed_type(type.element), type.shape};
    value = add_image_input(graph, computed, options.images.at(input.name), options.dims, port);
  } else if (contains(options.channels_last, input.name)) {
    port.axis_names = channels_moved_last(port.axis_names);
    const Shape given = numbered_as_given(graph, channels_moved_last(type.shape), input.name);
    value = move_axis(graph.add_input({type.element, given}), -1, 1);
  } else {
    value = graph.add_input(type);
  }
  graph.source().output_name(graph.source().output_count() - 1) = input.name;
  return {widened(value).value, type.element};
}

}  // namespace

std::vector<SizeRange> axis_ranges(const Declaration& input, const ConvertOptions& options) {
  const auto given = options.shapes.find(input.name);
  if (!input.shape) {
    if (given != options.shapes.end()) return given->second;
    throw NeedsInputs(
        "the model does not give its rank; give its shape with --shape, where 1.. is any size",
        {.shapes = {input.name}});
  }
  if (given != options.shapes.end() && given->second.size() != input.shape->size()) {
    refuse("--shape gives it {} axes, but it has {}", given->second.size(), input.shape->size());
  }
  std::vector<SizeRange> ranges;
  for (const auto& [extent, name] : *input.shape) {
    SizeRange range = options.dims.contains(name) ? options.dims.at(name) : SizeRange{};
    if (extent >= 0) range = {extent, extent};
    // --shape overrides a fixed size too: many exports fix the batch, and work with any.
    ranges.push_back(given != options.shapes.end() ? given->second[ranges.size()] : range);
  }
  return ranges;
}

void check_names(const OnnxModel& model, const ConvertOptions& options) {
  std::vector<std::string> inputs;
  std::vector<std::string> dims;
  for (const Declaration& input : model.inputs) {
    inputs.push_back(input.name);
    for (const auto& [extent, name] : input.shape.value_or(std::vector<Declaration::Axis>{})) {
      if (!name.empty() && !contains(dims, name)) dims.push_back(name);
    }
  }
  if (std::ranges::any_of(options.images,
                          [](const auto& entry) { return entry.second.fit != NNP_FIT_NONE; })) {
    dims.insert(dims.end(), std::begin(kPictureAxes), std::end(kPictureAxes));
  }
  std::vector<std::string> outputs;
  outputs.reserve(model.outputs.size());
  for (const Declaration& output : model.outputs) outputs.push_back(output.name);
  std::vector<std::string> ports = inputs;
  ports.insert(ports.end(), outputs.begin(), outputs.end());

  for (const auto& entry : options.shapes) check_name("--shape", entry.first, "inputs", inputs);
  for (const auto& entry : options.constants) check_name("--const", entry.first, "inputs", inputs);
  for (const auto& entry : options.images) check_name("--image", entry.first, "inputs", inputs);
  for (const auto& entry : options.dims) check_name("--dim", entry.first, "named dimensions", dims);
  for (const std::string& name : options.channels_last) {
    check_name("--layout", name, "inputs and outputs", ports);
  }
  for (const auto& [input, output] : options.states) {
    check_name("--state", input, "inputs", inputs);
    check_name("--state", output, "outputs", outputs);
    if (std::ranges::count(options.states, input, &StatePair::input) > 1) {
      refuse("--state names \"{}\" twice; an input can follow only one output", input);
    }
    if (options.constants.contains(input) || options.images.contains(input) ||
        contains(options.channels_last, input)) {
      refuse("\"{}\" is a state, so --const, --image and --layout cannot apply to it", input);
    }
  }
}

Operand add_input(Graph& graph, const OnnxModel& model, const Declaration& input,
                  const ConvertOptions& options, const Ties& ties, Interface& interface) {
  graph.cursor.origins = {input.name};
  try {
    return make_input(graph, model, input, options, ties, interface);
  } catch (const NeedsInputs& error) {
    throw NeedsInputs(fmt::format("input \"{}\": {}", input.name, error.what()), error.needs());
  } catch (const ConvertError& error) {
    refuse("input \"{}\": {}", input.name, error.what());
  }
}

std::vector<Operand> add_inputs(Graph& graph, const OnnxModel& model, const ConvertOptions& options,
                                const Ties& ties, Interface& interface) {
  std::vector<Operand> operands(model.inputs.size());
  for (int i = 0; i < std::ssize(operands); ++i) {
    // An input that only the part cut away by --outputs needed goes with it.
    const bool unused = model.graph->source().output(i).uses().empty();
    if (!options.outputs.empty() && unused && !is_state(options, model.inputs[i].name)) continue;
    operands[i] = add_input(graph, model, model.inputs[i], options, ties, interface);
  }
  return operands;
}

void add_outputs(Graph& graph, const OnnxModel& model, const ConvertOptions& options,
                 const Results& results, Interface& interface) {
  if (results.empty()) refuse("the model has no outputs; name some with --outputs");
  for (size_t i = 0; i < results.size(); ++i) {
    const Declaration& output = model.outputs[i];
    graph.cursor.origins = {output.name};
    try {
      if (!results[i].value) {
        refuse("it is {}, and only tensors can be returned; choose others with --outputs",
               results[i].sequence ? "a sequence" : "an empty optional");
      }
      const bool is_kept = std::ranges::count(options.states, output.name, &StatePair::output) > 0;
      if (results[i].rank && (is_kept || contains(options.channels_last, output.name))) {
        refuse("{} needs it to have one rank", is_kept ? "--state" : "--layout");
      }
      Value value = cast(results[i].value, results[i].declared);
      if (add_state_output(value, output.name, options) &&
          !contains(options.outputs, output.name)) {
        continue;
      }
      Port port{.name = output.name, .rank = results[i].rank};
      // The declared shape is only a hint, and serves for nothing but the axes' names.
      if (output.shape && std::ssize(*output.shape) == value.rank()) {
        for (const auto& [extent, name] : *output.shape) port.axis_names.push_back(name);
      }
      if (contains(options.channels_last, output.name)) {
        port.axis_names.resize(value.rank());
        port.axis_names = channels_moved_last(port.axis_names);
        value = move_axis(value, 1, -1);
      }
      graph.add_output(value);
      interface.outputs.push_back(port);
    } catch (const ConvertError& error) {
      refuse("output \"{}\": {}", output.name, error.what());
    }
  }
}

}  // namespace nnplay::converter
