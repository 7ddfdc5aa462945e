// Encodes graphs of ONNX operators, and gives their values the names by which ONNX joins them.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "converter/import/onnx/encoder.h"
#include "converter/import/onnx/model.h"

namespace nnplay::converter {

/// A file beside the model, and what goes into it.
struct ExternalData {
  std::string location;
  Encoder contents;
};

/// The model's GraphProto, of which `graph` is the respelt graph.
Encoder encode_graph(const OnnxModel& model, const Graph& graph, ExternalData* external);

/// The nodes of a FunctionProto, whose outputs have these names.
Encoder encode_function_nodes(const Graph& body, const std::vector<Declaration>& outputs);

/// Adds a StringStringEntryProto for each.
void encode_entries(Encoder& message, uint32_t field,
                    const std::map<std::string, std::string>& entries);

}  // namespace nnplay::converter
