// The primitives of schema/selection_steps.fbs, whose inputs and outputs are the steps' operands.
#pragma once

#include "converter/ir/graph/primitives.h"
#include "schema/selection_steps_generated.h"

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

/// A table can be large, so copies of a graph share it.
struct Trees {
  NNP_PRIMITIVE(Trees);
  std::shared_ptr<const schema::TreesT> table;
};

/// The same bits as another type of the same size. It needs no step of its own.
struct Reinterpret {
  NNP_PRIMITIVE(Reinterpret);
};

}  // namespace nnplay::converter
