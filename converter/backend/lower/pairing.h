// Decides whether a player may pair the terms of a product, and computes what it then needs.
#pragma once

#include "converter/backend/lower/lowering.h"
#include "converter/backend/lower/trained_weights.h"

namespace nnplay::converter {

/// As a step has them. Without sums, the level is 0.
struct Pairing {
  float weight_level = 0;
  View sums;
  View column_scales;
  View live_terms;
};

/// Whether a layer with weights [outputs, channels, taps...] could gain, by its sizes.
bool is_worth_pairing(const Node& node, const Shape& weights);

/// For such weights, which are constant.
Pairing pairing_for(Lowering& lowering, const View& weights, const TrainedWeights& trained);

}  // namespace nnplay::converter
