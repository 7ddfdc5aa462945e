// Folding arithmetic on shapes into Dims, so that it costs no step.
#pragma once

#include <optional>
#include <vector>

#include "converter/ir/graph/primitives.h"

namespace nnplay::converter {

/// The most elements that a Dims node has. Shapes, pads and the like have far fewer.
inline constexpr int64_t kMostDims = 64;

/// The elements of a primitive's result, if its inputs are Dims and Dims can express it.
std::optional<std::vector<Dim>> evaluate_dims(const Op& op, const std::vector<Value>& inputs,
                                              const TensorType& output);

}  // namespace nnplay::converter
