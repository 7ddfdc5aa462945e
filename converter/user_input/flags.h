// A conversion's options, from the flags that the tools and Python spell alike.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "converter/user_input/arguments.h"

namespace nnplay {

/// Every --shape NAME=1x3x32x16..1280.
std::map<std::string, std::vector<SizeRange>> parse_shapes(const Arguments& arguments);

/// Every --dim NAME=128, NAME=1..512 or NAME=16.. (no upper bound).
std::map<std::string, SizeRange> parse_dims(const Arguments& arguments);

/// Reads all the flags but for those whose values Python has as objects, which are left to the
/// caller: --const, --meta, --outputs, --state and --calibration. Throws OptionError for text that
/// is no value, and for a flag that would be ignored; `validate` judges the values themselves.
ConvertOptions parse_conversion_flags(const Arguments& arguments);

}  // namespace nnplay
