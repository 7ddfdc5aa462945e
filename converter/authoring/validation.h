// Validation of nodes as they are edited, so that a saved model suits other ONNX tools. These are
// the rules of ONNX that an operator's signature does not state and that expansion lets pass.
#pragma once

#include <string>
#include <vector>

#include "converter/import/onnx/model.h"

namespace nnplay::converter {

/// How a node of one of ONNX's operators breaks those rules; empty if it does not. `shapes` are
/// those of its inputs, and null where they are unknown.
std::string validate_form(const Node& node, const std::vector<const Shape*>& shapes);

/// The kind that a function takes an attribute as; kUnknown if it does not tell.
Attribute::Kind kind_taken_by(const Function& function, const std::string& attribute);

/// Names an attribute that a call gives as another kind; empty if there is none.
std::string validate_call(const Function& function, const OnnxOp& call);

}  // namespace nnplay::converter
