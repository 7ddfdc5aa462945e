// Working out at conversion what does not depend on the inputs' data.
#pragma once

#include <optional>
#include <vector>

#include "converter/ir/graph/primitives.h"

namespace nnplay::converter {

/// The most elements that a Dims node has. Shapes, pads and the like have far fewer.
inline constexpr int64_t kMostDims = 64;

/// The results of a primitive whose inputs are constants, or views of them. It is compiled like any
/// graph and played on the portable kernels, so there is no second implementation to disagree.
std::vector<Tensor> evaluate(const Op& op, const std::vector<Value>& inputs,
                             const std::vector<TensorType>& outputs);

/// How many elements are stored for a constant or a view of one.
int64_t stored_count(Value constant);

/// The elements of a primitive's result, if its inputs are Dims and Dims can express it.
std::optional<std::vector<Dim>> evaluate_dims(const Op& op, const std::vector<Value>& inputs,
                                              const TensorType& output);

}  // namespace nnplay::converter
