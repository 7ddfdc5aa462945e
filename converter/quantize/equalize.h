// Evens out the channels of the tensors between layers, so that one scale suits them all.
#pragma once

#include <memory>

#include "converter/quantize/scheme.h"
#include "converter/quantize/trials.h"

namespace nnplay::converter {

/// The factors of the layers' results whose channels were raised, while their ceiling was not.
using CappedValues = ValueMap<Tensor>;

struct Equalized {
  /// A copy that gives the same outputs on the samples.
  std::shared_ptr<Graph> graph;
  CappedValues capped;
};

Equalized equalize_channels(const Graph& graph, const Trials& trials);

/// Gives each channel its true ceiling again, where some layer does not read the value as bytes.
/// `quantized` is what the scheme has made of the equalised graph.
void restore_ceilings(const CappedValues& capped, const Scheme& scheme, const GraphCopy& quantized);

}  // namespace nnplay::converter
