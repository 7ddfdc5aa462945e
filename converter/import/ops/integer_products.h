// The exact int32 products of 8-bit tensors.
#pragma once

#include "converter/import/expansion/call.h"

namespace nnplay::converter {

/// int8 or uint8 values, which count from an optional zero point of their type. If that is a
/// vector, it lies along the rows of a left factor, the columns of a right one, or the channels.
struct Factor {
  Value values;
  Value zero_point;
};
Factor read_factor(const Call& call, int index, int zero_point_index);

Value integer_matmul(const Factor& a, const Factor& b);
/// With the window and groups of the node.
Value integer_conv(const Call& call, const Factor& x, const Factor& weights);

}  // namespace nnplay::converter
