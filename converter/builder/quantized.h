// The builder's words for quantised tensors, and the ways to recognise what they made.
#pragma once

#include "converter/builder/builder.h"
#include "converter/graph/quantized_primitives.h"

namespace nnplay::converter {

/// From float32 to uint8, and back. Each is a Cast and an element-wise function, so those that no
/// layer takes over fuse with their neighbours as any others do.
Value quantize(Value x, const Coding& coding);
Value dequantize(Value bytes, const Coding& coding);

/// The argument of one of those.
struct Coded {
  Value value;
  Coding coding;
};
std::optional<Coded> as_quantized(Value bytes);
std::optional<Coded> as_dequantized(Value x);

/// `scales` and `zeros` may have a lower rank than the codes, and broadcast as in NumPy.
Value coded_weights(Value codes, Value scales, Value zeros = {}, const CodedWeights& blocks = {});
/// The float32 constant that such a node stands for.
Value decoded(const Node& coded_weights);

/// Weights with one scale and one zero for each output channel.
struct ChannelCodes {
  /// Shaped like the weights.
  Value codes;
  /// Vectors: float32, and int32 or absent.
  Value scales;
  Value zeros;
};
/// If `weights` are CodedWeights, or a transpose of them, and are coded so along `channel_axis`.
std::optional<ChannelCodes> as_channel_codes(Value weights, int channel_axis);

}  // namespace nnplay::converter
