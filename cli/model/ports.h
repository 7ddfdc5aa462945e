// A model's inputs, outputs and states, spelt for people and for JSON.
#pragma once

#include "cli/console/json.h"
#include "nnplay/nnplay.hpp"

namespace nnplay::cli {

/// Prints a table of them. If `is_brief`, many states of one type and shape share a row.
void print_ports(const Model& model, bool is_brief = false);

/// The members "inputs", "outputs" and "states".
Json ports_to_json(const Model& model);

}  // namespace nnplay::cli
