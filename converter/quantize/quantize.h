// The quantiser: --quantize and --max-error.
#pragma once

#include <memory>

#include "converter/quantize/trials.h"

namespace nnplay::converter {

/// A copy of an optimised graph whose layers compute in integers, once the passes have run again.
/// Adds the layers to `summary.compact`.
std::shared_ptr<Graph> quantize_layers(const Graph& graph, const Trials& trials,
                                       const ConvertOptions& options, ConvertSummary& summary);

}  // namespace nnplay::converter
