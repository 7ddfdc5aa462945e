// The primitives of quantised models. builder/quantized.h makes them.
#pragma once

#include "converter/ir/graph/primitives.h"

namespace nnplay::converter {

/// What the bytes of a uint8 tensor stand for: (byte - zero) * scale.
struct QuantParams {
  float scale = 1;
  int zero = 0;
  bool operator==(const QuantParams&) const = default;
};

/// Float32 weights that are known as (codes - zeros) * scales, and are not folded, so that a layer
/// can keep them narrow. The inputs are constants: int8 codes, float32 scales and optional float32
/// zeros. Those two have the rank of the codes, and on each axis their extent or 1. With a `block`,
/// they have one value for each so many codes along `axis`. After the passes, the scales may be
/// absent, and then the codes may be 16-bit floats.
struct CodedWeights {
  NNP_PRIMITIVE(CodedWeights);
  enum Input { kCodes, kScales, kZeros };

  int axis = 0;
  int64_t block = 1;
};

/// A Conv, or without a window a MatMul by one matrix, that computes in integers. The first inputs
/// are theirs, with int8 weights. schema/integer_steps.fbs gives the arithmetic.
struct IntegerLayer {
  NNP_PRIMITIVE(IntegerLayer);
  /// All optional. The first three are constant vectors, as the bias is, and the others scalars.
  enum Input { kOffsets = kResidual + 1, kWeightZeros, kScales, kXZero, kXScale, kInputs };

  Window window;
  int64_t groups = 1;
  Elementwise activation;
  QuantParams residual;
  QuantParams y;
};

/// A Pool of a uint8 image, as schema/layer_steps.fbs defines it.
struct IntegerPool {
  NNP_PRIMITIVE(IntegerPool);
  Pool pool;
  QuantParams x;
  QuantParams y;
};

}  // namespace nnplay::converter
