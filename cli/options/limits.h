// The options that raise or lower a limit. docs/limits.md lists them.
#pragma once

#include <vector>

#include "cli/console/command_line.h"
#include "nnplay/nnplay.hpp"

namespace nnplay::cli {

/// Each of these appends its options to `own`.
std::vector<Option> with_conversion_limits(std::vector<Option> own);
std::vector<Option> with_load_limits(std::vector<Option> own);
std::vector<Option> with_memory_limit(std::vector<Option> own);
std::vector<Option> with_run_limits(std::vector<Option> own);

nnp_load_options parse_load_limits(const Arguments& arguments, uint32_t flags,
                                   Model::Layers layers);
nnp_run_options parse_run_limits(const Arguments& arguments);
/// For nnp_player_options.
uint64_t parse_memory_limit(const Arguments& arguments);

}  // namespace nnplay::cli
