// The tensors that --input gives a model.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "converter/user_input/model_input.h"
#include "nnplay/nnplay.hpp"

namespace nnplay::cli {

/// One entry for each of the model's inputs, in its order; empty if no file was given for it.
using Inputs = std::vector<std::optional<Array>>;

/// Reads each NAME=FILE with `read_input`, or a bare FILE if the model has one input. Throws on a
/// wrong name.
Inputs read_inputs(const Model& model, const std::vector<std::string>& assignments);

/// Throws if an input is missing.
std::vector<TensorView> views_of(const Model& model, const Inputs& inputs);

}  // namespace nnplay::cli
