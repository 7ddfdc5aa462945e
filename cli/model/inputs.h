// Turns users' files into the tensors that a model takes.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "nnplay/converter.hpp"
#include "nnplay/nnplay.hpp"

namespace nnplay::cli {

/// One entry for each of the model's inputs, in its order; empty if no file was given for it.
using Inputs = std::vector<std::optional<Array>>;

/// Reads each NAME=FILE, or a bare FILE if the model has one input. Pictures are resized to fit.
/// Throws, with expected and actual, on a wrong name, type or shape.
Inputs read_inputs(const Model& model, const std::vector<std::string>& assignments);

/// Throws, with expected and actual, unless the port takes this shape. `source` says whose it is.
void check_shape(const nnp_port& port, std::span<const int64_t> shape, const std::string& source);

/// Throws if an input is missing.
std::vector<TensorView> views_of(const Model& model, const Inputs& inputs);

}  // namespace nnplay::cli
