// The primitives of schema/signal_steps.fbs. builder/signal.h makes them.
#pragma once

#include "converter/ir/graph/primitives.h"

namespace nnplay::converter {

/// Inputs: x, roots, as for the step.
struct Fft {
  NNP_PRIMITIVE(Fft);
};

/// Inputs: float32 or uint8 x [b, c, h, w], then the tables as for the step, in which b may be 1.
struct Resample {
  NNP_PRIMITIVE(Resample);
  enum Input { kImage, kColumnIndices, kColumnWeights, kRowIndices, kRowWeights };
  bool maximum = false;
};

}  // namespace nnplay::converter
