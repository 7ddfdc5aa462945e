// The spellings of values that several options share. A wrong one throws UsageError.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "cli/console/command_line.h"
#include "nnplay/converter.hpp"

namespace nnplay::cli {

/// Where to cut NAME=VALUE, if there are several equals signs: only one side may hold them.
enum class Cut { AtFirst, AtLast };

/// Every NAME=VALUE given for `flag`. `form` is the expected spelling, for the message.
std::map<std::string, std::string> parse_assignments(const Arguments& arguments,
                                                     const std::string& flag, const char* form,
                                                     Cut cut);

/// Every --shape NAME=1x3x32x16..1280.
std::map<std::string, std::vector<SizeRange>> parse_shapes(const Arguments& arguments);

/// Every --dim NAME=128, NAME=1..512 or NAME=16.. (no upper bound).
std::map<std::string, SizeRange> parse_dims(const Arguments& arguments);

Option json_option();

}  // namespace nnplay::cli
