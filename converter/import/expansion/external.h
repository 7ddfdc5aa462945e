// The operators that the user supplies, as functions or as layers.
#pragma once

#include "converter/import/expansion/call.h"
#include "converter/import/onnx/model.h"
#include "nnplay/converter.hpp"

namespace nnplay::converter {

/// Gives the model the options' function libraries and layers.
void add_user_operators(OnnxModel& model, const ConvertOptions& options);

/// The highest version of the operator's layer that its opset allows, or null. A layer goes before
/// a function or a built-in operator of the same name.
const nnp_layer* layer_for(const OnnxModel& model, const OnnxOp& op);

/// Runs the layer's shape rule, and adds its node.
Results expand_layer(const nnp_layer& layer, const OnnxOp& op, const Call& call);

}  // namespace nnplay::converter
