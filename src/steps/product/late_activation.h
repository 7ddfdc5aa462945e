// A layer's activation, as a pass of its own over sums that have just been stored.
#pragma once

#include <optional>

#include "kernels/map.h"
#include "schema/denormals.h"
#include "src/platform/cpu.h"
#include "src/steps/step.h"

namespace nnplay::player {

class LateActivation {
 public:
  LateActivation() = default;
  LateActivation(const nnp_activation& activation, const Binder& binder)
      : activation_(activation),
        keeps_tail_(binder.keeps_denormals() &&
                    has_denormal_tail(static_cast<MapOp>(activation.function))) {}

  /// In place, on any thread. The layer around it flushes denormals if the function has a tail.
  void apply(const Frame& frame, float* y, int64_t rows, int64_t columns, int64_t stride) const {
    std::optional<FloatMode> mode;
    if (keeps_tail_) mode.emplace();
    frame.kernels->map->activate(&activation_, y, y, rows, columns, stride, stride);
  }

 private:
  nnp_activation activation_{NNP_Identity, 0, 0};
  bool keeps_tail_ = false;
};

}  // namespace nnplay::player
