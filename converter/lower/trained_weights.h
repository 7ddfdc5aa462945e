// The offline guard of the fast algorithms: which weights they may be used on.
//
// A fast algorithm rounds where the spelt-out sum is exact: on small integers, on selections by 0
// and 1, in the sign of a sum of non-negative terms. A model can rely on those only if somebody
// wrote its weights by hand, so such weights stay with the direct algorithm.
#pragma once

#include <optional>
#include <vector>

#include "converter/graph/tensor.h"
#include "converter/lower/view.h"

namespace nnplay::converter {

struct TrainedWeights {
  /// 1 for each input channel, but 0 for one whose weights have all but vanished, as some do in
  /// training. A large value there says nothing of how large the outputs are.
  std::vector<float> live_channels;
};

/// Nothing, unless float32 weights [outputs, channels, taps...], which lie in `tensor`, look
/// trained: each output's are dense, of both signs and not multiples of one step, or else all zero,
/// and most channels are live.
std::optional<TrainedWeights> as_trained(const Tensor& tensor, const View& weights);

}  // namespace nnplay::converter
