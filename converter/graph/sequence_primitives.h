// The primitives of schema/sequence_steps.fbs.
#pragma once

#include "converter/graph/primitives.h"

namespace nnplay::converter {

struct Recurrent {
  NNP_PRIMITIVE(Recurrent);
};

struct Attention {
  NNP_PRIMITIVE(Attention);
};

}  // namespace nnplay::converter
