// The arithmetic that the quantised operators of all domains are made of.
#pragma once

#include "converter/ops/call.h"

namespace nnplay::converter {

/// A scalar, or a vector that lies along `axis`, shaped to broadcast against x.
Value along(Value parameter, Value x, int64_t axis);
/// An 8-bit input less its optional zero point, which if it is a vector lies along `axis`.
Value centred_input(const Call& call, int index, int zero_point_index, int64_t axis);
/// Rounds `steps`, moves it by the optional zero point, and saturates it to `type`.
Value saturated(Value steps, Value zero_point, ElementType type);
/// The int32 product of centred 8-bit values.
Value exact_matmul(Value a, Value b);

Results quantize_linear(const Call& call);
Results dequantize_linear(const Call& call);
Results dynamic_quantize_linear(const Call& call);

}  // namespace nnplay::converter
