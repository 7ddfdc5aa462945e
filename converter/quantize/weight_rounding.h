// Rounds one matrix of weights to a narrow type, and says what that cost.
#pragma once

#include <string_view>

#include "converter/ir/builder/narrow_tensor.h"
#include "schema/narrow_panels.h"

namespace nnplay::converter {

struct RoundedWeights {
  NarrowTensor tensor;
  /// The root mean square of the errors, over that of the weights.
  double error = 0;
  /// If not empty, why the type does not fit; nothing else is then set.
  std::string_view misfit;
};

/// `type`, or a wider one if channels of so few terms would gain little by it.
nnp_weight_format worth_using(nnp_weight_format type, int64_t terms);
/// The type to try where the weights do not fit this one.
nnp_weight_format next_wider(nnp_weight_format type);

/// `channels` is float32 [outputs, terms], and `type` is not Float32. `word_block` is for Int16,
/// and 0 stands for the usual one.
RoundedWeights round_weights(const Tensor& channels, nnp_weight_format type, int64_t word_block);

}  // namespace nnplay::converter
