// Rounds one matrix of weights to a narrow type, and says what that cost.
#pragma once

#include <string_view>

#include "converter/ir/builder/narrow_tensor.h"
#include "nnplay/converter.hpp"

namespace nnplay::converter {

struct RoundedWeights {
  NarrowTensor tensor;
  /// The root mean square of the errors, over that of the weights.
  double error = 0;
  /// If not empty, why the type does not fit; nothing else is then set.
  std::string_view misfit;
};

/// `type`, or a wider one if channels of so few terms would gain little by it.
Weights worth_using(Weights type, int64_t terms);
/// The type to try where the weights do not fit this one.
Weights next_wider(Weights type);

/// `channels` is float32 [outputs, terms], and `type` is not Float32.
RoundedWeights round_weights(const Tensor& channels, Weights type);

}  // namespace nnplay::converter
