// Evens out the channels of the tensors between layers, so that one coding suits them all.
#pragma once

#include <memory>

#include "converter/quantize/trials.h"

namespace nnplay::converter {

/// A copy that gives the same outputs on the samples.
std::shared_ptr<Graph> equalize_channels(const Graph& graph, const Trials& trials);

}  // namespace nnplay::converter
