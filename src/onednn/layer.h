// One form for the steps that oneDNN can run: a window that slides over an image.
#pragma once

#include <array>
#include <optional>

#include "kernels/onednn/plugin.h"
#include "src/steps/loops.h"
#include "src/steps/step.h"

namespace nnplay::player::onednn {

/// The axes of an image are n, d, h, w and this one.
constexpr int kChannels = 4;

/// Output o, tap t reads input o * stride + t * dilation - padding.
struct Window {
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t padding = 0;

  int64_t span() const { return (taps - 1) * dilation + 1; }
};

struct Layer {
  /// The operands that `repeats` moves.
  enum { kX, kY, kResidual, kWeights, kOperands };

  nnp_onednn_kind kind = NNP_ONEDNN_CONV;
  /// For n, d, h and w.
  std::array<Window, kChannels> window{};
  Tensor x;
  Tensor y;
  Tensor residual;
  /// Each is `matrices` packed matrices, which lie side by side along the channels of y.
  Address weights;
  Address bias;
  int64_t matrices = 1;
  int64_t groups = 1;
  nnp_activation activation{NNP_Identity, 0, 0};
  /// The layer is computed once for each trip.
  Loops<kOperands> repeats;

  int64_t taps() const { return window[1].taps * window[2].taps * window[3].taps; }
  /// The rows of the weights.
  int64_t depth() const { return taps() * (x.extent[kChannels] / groups); }
};

/// Of a step that its native code has bound, and so checked. Nothing if it is not for oneDNN.
std::optional<Layer> layer_of(const schema::Step& step, const Binder& binder);

}  // namespace nnplay::player::onednn
