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

/// Pictures are resized to fit, and numbers converted, with a notice unless `quietly`. Throws, with
/// expected and actual, on a wrong type or shape.
Array read_input(const nnp_port& port, const std::string& path, bool quietly = false);

/// Reads each NAME=FILE so, or a bare FILE if the model has one input. Throws on a wrong name too.
Inputs read_inputs(const Model& model, const std::vector<std::string>& assignments);

/// Throws, with expected and actual, unless the port takes this shape. `source` says whose it is.
void check_shape(const nnp_port& port, std::span<const int64_t> shape, const std::string& source);

/// Throws if an input is missing.
std::vector<TensorView> views_of(const Model& model, const Inputs& inputs);

}  // namespace nnplay::cli
