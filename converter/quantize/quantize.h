// The quantiser: --quantize and --max-error.
#pragma once

#include <memory>

#include "converter/quantize/trials.h"

namespace nnplay::converter {

struct Quantized {
  std::shared_ptr<Graph> graph;
  /// Whether layers were left out unasked, which then get 16 bits where that gains.
  bool spared_layers = false;
};

/// A copy of an optimised graph whose layers compute in integers, once the passes have run again.
/// Adds the layers to `summary.compact`.
Quantized quantize_layers(const Graph& graph, const Trials& trials, const ConvertOptions& options,
                          ConvertSummary& summary);

}  // namespace nnplay::converter
