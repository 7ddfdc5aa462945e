// Weights in blocks for matrix products: 4 bits that are chosen for the layers' inputs, and the
// formats of schema/q_blocks.h, which multiply bytes.
#pragma once

#include "converter/quantize/trials.h"

namespace nnplay::converter {

/// Whether the options have weights chosen for their inputs, if there are samples of those.
bool fits_weights_to_inputs(const ConvertOptions& options);

/// Rounds the weights of the products that the options put in blocks, and of the tables beside
/// them, and says whether there were any. It comes between the passes. `samples` may be null.
bool code_in_blocks(Graph& graph, const Trials& trials, const Samples& samples,
                    const ConvertOptions& options, ConvertSummary& summary);

}  // namespace nnplay::converter
