#include "converter/quantize/padded_taps.h"

#include <algorithm>

#include "converter/ir/graph/primitives.h"
#include "schema/narrow_panels.h"

namespace nnplay::converter {

double live_share(const Node& conv) {
  constexpr double kFewEnough = 0.62;
  const Window& window = conv.as<Conv>()->window;
  double share = 1;
  for (int axis = 0; axis < std::ssize(window); ++axis) {
    const auto extent = static_cast<double>(conv.input(kX).extent(2 + axis).typical());
    const auto taps = static_cast<double>(window[axis].taps);
    const double mean_reach = (taps - 1 / taps) / 4 * static_cast<double>(window[axis].dilation);
    if (conv.output().extent(2 + axis).typical() * window[axis].stride >= extent) {
      share *= std::max(1 - mean_reach / std::max(extent, 1.0), 1 / taps);
    }
  }
  return share < kFewEnough ? share : 1;
}

int64_t block_within_taps(const Node& layer) {
  // A shorter block would cost more to finish than is saved.
  constexpr int64_t kFewestChannels = 96;
  const auto* conv = layer.as<Conv>();
  if (conv == nullptr || conv->groups != 1 || live_share(layer) == 1) return 0;
  const int64_t channels = layer.input(kWeights).extent(1).value();
  const int64_t parts = (channels + NNP_WORD_DEPTH - 1) / NNP_WORD_DEPTH;
  return channels >= kFewestChannels && channels % (2 * parts) == 0 ? channels / parts : 0;
}

}  // namespace nnplay::converter
