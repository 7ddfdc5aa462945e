// The primitives of quantised models. builder/quantized.h makes them.
#pragma once

#include "converter/ir/graph/primitives.h"

namespace nnplay::converter {

/// Float32 weights that are known as (codes - zeros) * scales, and are not folded, so that a layer
/// can keep them narrow. The inputs are constants: int8 codes, float32 scales and optional float32
/// zeros. Those two have the rank of the codes, and on each axis their extent or 1. With a `block`,
/// they have one value for each so many codes along `axis`. After the passes, the scales may be
/// absent, and then the codes may be 16-bit floats. Codes of int16 also come after the passes, keep
/// the limits of schema/narrow_panels.h, and make a layer multiply integers. They have row scales
/// too, a further factor, which has no blocks.
struct CodedWeights {
  NNP_PRIMITIVE(CodedWeights);
  enum Input { kCodes, kScales, kZeros, kRowScales };

  int axis = 0;
  int64_t block = 1;
  /// Whether a product may round its rows to bytes, as schema/q_blocks.h says.
  bool takes_bytes = false;
};

/// A Pool of a uint8 image, as schema/layer_steps.fbs defines it.
struct IntegerPool {
  NNP_PRIMITIVE(IntegerPool);
  Pool pool;
  QuantParams x;
  QuantParams y;
};

}  // namespace nnplay::converter
