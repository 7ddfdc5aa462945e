// The primitives of schema/signal_steps.fbs.
#pragma once

#include "converter/graph/primitives.h"

namespace nnplay::converter {

struct Fft {
  NNP_PRIMITIVE(Fft);
};

struct Resample {
  NNP_PRIMITIVE(Resample);
};

}  // namespace nnplay::converter
