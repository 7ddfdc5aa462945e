// Computing with constants at conversion, by way of the player.
#pragma once

#include <vector>

#include "converter/ir/graph/graph.h"
#include "converter/ir/graph/tensor.h"

namespace nnplay::converter {

/// The Evaluator of every graph of primitives. It compiles the node like any graph and plays it on
/// the portable kernels, so there is no second implementation to disagree, and no host differs.
std::vector<Tensor> evaluate_on_player(const Node& node);

/// The tensor in another element type, rounded as a Cast in a model would round it.
Tensor cast_tensor(const Tensor& tensor, ElementType type);

}  // namespace nnplay::converter
