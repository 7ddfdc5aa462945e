// The options of every command that runs a .nnp file.
#pragma once

#include <vector>

#include "cli/console/command_line.h"
#include "cli/model/seeded_inputs.h"
#include "nnplay/nnplay.hpp"

namespace nnplay::cli {

/// `files`, then --input and --threads, then `own`.
std::vector<Option> with_input_options(std::vector<Option> files, const std::vector<Option>& own);
/// The model, --input and --threads, followed by `own`, --seed, --map, --plugin and the limits.
std::vector<Option> with_playing_options(const std::vector<Option>& own);

nnp_player_options parse_player_options(const Arguments& arguments);

/// --shape and --dim, which must give one size for each axis.
InputSizes parse_input_sizes(const Arguments& arguments);

/// Loads the .nnp file that an argument names. `flags` are the NNP_LOAD_ constants.
Model load_model(const Arguments& arguments, const std::string& key = "model", uint32_t flags = 0);

}  // namespace nnplay::cli
