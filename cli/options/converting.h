// Converts the "model" argument as the options say, showing progress and notices.
#pragma once

#include <string>
#include <vector>

#include "cli/console/command_line.h"
#include "nnplay/converter.hpp"
#include "nnplay/nnplay.hpp"

namespace nnplay::cli {

ConvertSummary convert_to_file(const Arguments& arguments, const std::string& path);
std::vector<std::byte> convert_to_bytes(const Arguments& arguments);
Model convert_to_model(const Arguments& arguments);

}  // namespace nnplay::cli
