// Decides whether a player may pair the terms of a product, and computes what it then needs.
#pragma once

#include "converter/backend/lower/lowering.h"

namespace nnplay::converter {

struct Pairing {
  /// Both are as a step has them. Without sums, the level is 0.
  float weight_level = 0;
  View sums;
};

/// For the layer `node`, with weights [outputs, channels] or [outputs, channels, 1...].
Pairing pairing_for(Lowering& lowering, const Node& node, const View& weights);

}  // namespace nnplay::converter
