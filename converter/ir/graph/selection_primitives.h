// The primitives of schema/selection_steps.fbs, whose inputs and outputs are the steps' operands.
#pragma once

#include "converter/ir/graph/primitives.h"

namespace nnplay::converter {

struct Sort {
  NNP_PRIMITIVE(Sort);
  bool descending;
};

struct NonZero {
  NNP_PRIMITIVE(NonZero);
};

struct Nms {
  NNP_PRIMITIVE(Nms);
  bool centred;
};

/// The same bits as another type of the same size. It needs no step of its own.
struct Reinterpret {
  NNP_PRIMITIVE(Reinterpret);
};

}  // namespace nnplay::converter
