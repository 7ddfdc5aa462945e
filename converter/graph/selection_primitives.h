// The primitives of schema/selection_steps.fbs.
#pragma once

#include "converter/graph/primitives.h"

namespace nnplay::converter {

struct Sort {
  NNP_PRIMITIVE(Sort);
};

struct Compact {
  NNP_PRIMITIVE(Compact);
};

struct Nms {
  NNP_PRIMITIVE(Nms);
};

}  // namespace nnplay::converter
