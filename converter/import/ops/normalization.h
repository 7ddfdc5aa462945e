// The layer norm, for the fused operators that end in one.
#pragma once

#include "converter/import/expansion/call.h"

namespace nnplay::converter {

struct LayerNorm {
  /// The first of the trailing axes that are normalised together.
  int64_t axis = -1;
  float epsilon = 0;
  /// Takes the mean as zero.
  bool rms = false;
};

/// `scale` and `bias` are optional, and broadcast to x.
Value layer_norm(const LayerNorm& layer, Value x, Value scale, Value bias);

/// What the layer subtracts, and then multiplies by. The normalised axes stay, with extent 1.
struct Statistics {
  Value mean;
  Value inverse_deviation;
};
Statistics statistics(const LayerNorm& layer, Value x);

}  // namespace nnplay::converter
