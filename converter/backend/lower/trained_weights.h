// The offline guard of the fast algorithms: which weights they may be used on.
//
// A fast algorithm rounds where the spelt-out sum is exact: on small integers, on selections by 0
// and 1, in the sign of a sum of non-negative terms. A model can rely on those only if somebody
// wrote its weights by hand, so such weights stay with the direct algorithm.
#pragma once

#include <optional>
#include <vector>

#include "converter/ir/graph/tensor.h"
#include "converter/ir/program/view.h"

namespace nnplay::converter {

struct TrainedWeights {
  /// For each input channel, how much a value there vouches for the outputs that read it: at most
  /// 1, and less if a few weights dominate some filter, so that its rounding errors do not cancel.
  /// It is 0 for a channel whose weights have all but vanished, as some do in training.
  std::vector<float> channel_credits;
};

/// Nothing, unless float32 weights [outputs, channels, taps...], which lie in `tensor`, look
/// trained: each output's are dense, of both signs and not multiples of one step, or else all zero,
/// and most channels are live.
std::optional<TrainedWeights> as_trained(const Tensor& tensor, const View& weights);

}  // namespace nnplay::converter
