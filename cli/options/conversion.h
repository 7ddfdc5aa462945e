// The options of every command that converts a model.
#pragma once

#include <vector>

#include "cli/console/command_line.h"
#include "nnplay/converter.hpp"

namespace nnplay::cli {

/// `own`, followed by the conversion's options.
std::vector<Option> with_conversion_options(std::vector<Option> own);

/// Reads the files that the options name, too.
ConvertOptions parse_conversion_options(const Arguments& arguments);

}  // namespace nnplay::cli
