// Writes a model as ONNX, in the latest opset of any of its nodes.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "converter/import/onnx/model.h"

namespace nnplay::converter {

/// What is known of the types of the graph's values. It is asked only if nodes must be respelt.
using KnownTypes = std::function<ValueMap<TensorType>()>;

/// Whole or not at all. With `external_data`, or past 2 GB, large tensors go to `path`.data.
void write_onnx(const OnnxModel& model, const KnownTypes& types, const std::string& path,
                bool external_data);

std::vector<std::byte> onnx_bytes(const OnnxModel& model, const KnownTypes& types);

}  // namespace nnplay::converter
