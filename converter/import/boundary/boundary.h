// The model's boundary: its inputs and outputs as the options reshape them for the caller.
#pragma once

#include <vector>

#include "converter/import/expansion/call.h"
#include "converter/import/onnx/model.h"
#include "converter/import/state/pairs.h"
#include "converter/ir/program/interface.h"
#include "nnplay/converter.hpp"

namespace nnplay::converter {

/// A model in primitives, between the caller's ports.
struct ExpandedModel {
  std::shared_ptr<Graph> graph;
  Interface interface;
  std::vector<std::string> notices;
};

/// Refuses an option that names a tensor or a dimension which the model does not have.
void check_names(const OnnxModel& model, const ConvertOptions& options);

/// The sizes that an input's axes may have, by the model and then by the options.
std::vector<SizeRange> axis_ranges(const Declaration& input, const ConvertOptions& options);

/// Gives `graph` one input of the caller's, and returns what the ONNX model's input is made of it.
Operand add_input(Graph& graph, const OnnxModel& model, const Declaration& input,
                  const ConvertOptions& options, const Ties& ties, Interface& interface);

/// The same for all.
std::vector<Operand> add_inputs(Graph& graph, const OnnxModel& model, const ConvertOptions& options,
                                const Ties& ties, Interface& interface);

void add_outputs(Graph& graph, const OnnxModel& model, const ConvertOptions& options,
                 const Results& results, Interface& interface);

/// Adds an input of uint8 pictures, and returns them normalised as a tensor of `type`.
Value add_image_input(Graph& graph, const TensorType& type, const ImageOptions& options,
                      const std::map<std::string, SizeRange>& ranges, Port& port);

/// For an input's axes after they were reordered: new symbols, whose names in messages, as `x[2]`,
/// are the axes that the caller knows.
Shape numbered_as_given(Graph& graph, Shape shape, const std::string& input);

}  // namespace nnplay::converter
