// A model's inputs and outputs, spelt for people and for JSON.
#pragma once

#include <string>
#include <vector>

#include "cli/console/json.h"
#include "nnplay/nnplay.hpp"

namespace nnplay::cli {

/// In the order of nnp_pixels, from NNP_PIXELS_RGB.
std::vector<std::string> pixel_format_names();
/// In the order of nnp_fit, from NNP_FIT_STRETCH.
std::vector<std::string> fit_names();

/// "[batch, 3, 32, width=16..1280]".
std::string format_port_shape(const nnp_port& port);

/// Prints a table of the inputs and outputs.
void print_ports(const Model& model);

/// The members "inputs" and "outputs".
Json::Object ports_to_json(const Model& model);

}  // namespace nnplay::cli
