// What compact types have saved and cost, for people and as JSON.
#pragma once

#include "cli/console/json.h"
#include "nnplay/converter.hpp"

namespace nnplay::cli {

/// Prints nothing if the conversion has no such report.
void print_compact_report(const ConvertSummary& summary);

/// Null if it has none.
Json compact_report_to_json(const ConvertSummary& summary);

}  // namespace nnplay::cli
