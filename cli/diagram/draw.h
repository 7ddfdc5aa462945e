// `inspect --html` and `inspect --dot`.
#pragma once

#include "cli/console/command_line.h"
#include "nnplay/nnplay.hpp"

namespace nnplay::cli {

bool wants_diagram(const Arguments& arguments);

/// Throws OptionError if --html, --dot or --profile do not go with the other options.
void check_diagram_options(const Arguments& arguments);

/// `model` is what the "model" argument names, converted if that is an ONNX file.
void draw_model(const Arguments& arguments, const Model& model);

}  // namespace nnplay::cli
