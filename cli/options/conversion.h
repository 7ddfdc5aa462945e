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

/// Converts the "model" argument as the options say, showing progress and notices.
ConvertSummary convert_to_file(const Arguments& arguments, const std::string& path);
std::vector<std::byte> convert_to_bytes(const Arguments& arguments);
Model convert_to_model(const Arguments& arguments);

}  // namespace nnplay::cli
