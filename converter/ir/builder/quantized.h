// The builder's functions for quantised tensors, and those that recognise their nodes.
#pragma once

#include "converter/ir/builder/builder.h"
#include "converter/ir/graph/quantized_primitives.h"

namespace nnplay::converter {

/// From float32 to uint8, and back. Each is a Cast and an element-wise function, so those that no
/// layer takes over fuse with their neighbours as any others do.
Value quantize(Value x, const QuantParams& params);
Value dequantize(Value bytes, const QuantParams& params);
/// The same arithmetic on one element.
int byte_of(float number, const QuantParams& params);
float number_of(int byte, const QuantParams& params);

/// What a call of `quantize` or `dequantize` was given, recovered from the nodes that it made.
struct Coded {
  Value value;
  QuantParams params;
};
std::optional<Coded> as_quantized(Value bytes);
std::optional<Coded> as_dequantized(Value x);

/// Integer steps read uint8, so an int8 number is computed as the byte that lies this far above it.
inline constexpr int kSignedZero = 128;
/// From int8 to those bytes, and back. uint8 is bytes already.
Value to_bytes(Value x);
Value from_bytes(Value bytes, ElementType type);
/// The argument of a `from_bytes` that made int8.
Value as_signed_bytes(Value x);

/// The Max pooling of bytes. Absent if a window might hold only padding, or has too many axes.
Value max_pool_bytes(Value bytes, const Window& window);

/// Each element `block` times along `axis`, up to `extent`.
Value repeat_blocks(Value parameter, int axis, int64_t block, const Dim& extent);

/// `scales` and `zeros` may have a lower rank than the codes, and broadcast as in NumPy. Unless all
/// are constants, the result is the arithmetic itself.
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
