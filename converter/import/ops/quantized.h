// Quantising and dequantising, shared by the quantised operators of all domains.
#pragma once

#include "converter/import/expansion/call.h"
#include "converter/ir/graph/quantized_primitives.h"

namespace nnplay::converter {

inline bool is_single(Value x) { return element_count(x.shape()) == 1; }
/// A scalar, or a vector that lies along `axis`, shaped to broadcast against x.
Value along(Value parameter, Value x, int64_t axis);

/// x / scale, rounded, moved by the optional zero point and saturated to `type`; and the reverse,
/// in float32. The parameters broadcast against x.
Value quantized(Value x, Value scale, Value zero_point, ElementType type);
Value dequantized(Value x, Value scale, Value zero_point);

/// The same for int8 or uint8 weights, which stay CodedWeights if they are constant.
Value dequantized_weights(Value codes, Value scales, Value zero_points, const CodedWeights& blocks);

Results quantize_linear(const Call& call);
Results dequantize_linear(const Call& call);
Results dynamic_quantize_linear(const Call& call);

}  // namespace nnplay::converter
