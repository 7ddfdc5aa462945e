// A model's steps, spelt for people and for JSON.
#pragma once

#include <string>

#include "cli/console/json.h"
#include "nnplay/nnplay.hpp"

namespace nnplay::cli {

/// The ONNX nodes that a step came from. A long list is cut short.
std::string format_nodes(const nnp_step& step);

/// Where a step is placed, and where it runs if that differs: "onednn (runs native)".
std::string format_backend(const nnp_step& step, const nnp_step_profile& profile);

/// The members "kind", "backend", "runs_on", "nodes", "description" and "flops".
Json step_to_json(const nnp_step& step, const nnp_step_profile& profile);

}  // namespace nnplay::cli
