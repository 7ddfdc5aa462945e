// A graph as ONNX that only nnplay need read, for Python's pickles.
#pragma once

#include <cstddef>
#include <vector>

#include "nnplay/graph.hpp"

namespace nnplay::converter {

/// As Graph::to_onnx, but an output may lack a type.
std::vector<std::byte> draft_onnx(const nnplay::Graph& graph);

}  // namespace nnplay::converter
