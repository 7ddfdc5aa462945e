// Rounds one matrix of weights to a narrow type, and says what that cost.
#pragma once

#include <string_view>

#include "converter/quantize/int4_rounding.h"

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

/// How the channels of Int16 weights are used.
struct WordLayout {
  /// They are the columns of so many matrices, one after another.
  int64_t matrices = 1;
  /// 0 stands for the usual one.
  int64_t block = 0;
};

/// `channels` is float32 [outputs, terms], and `type` is not Float32. Only 4 bits use `moments`.
RoundedWeights round_weights(const Tensor& channels, nnp_weight_format type,
                             const WordLayout& words, const SecondMoments* moments = nullptr);

}  // namespace nnplay::converter
