// The primitive of schema/external_steps.fbs, whose inputs and outputs are the step's operands.
#pragma once

#include "converter/ir/graph/primitives.h"
#include "nnplay/nnplay.h"

namespace nnplay::converter {

/// A user's layer.
struct External {
  NNP_PRIMITIVE(External);
  const nnp_layer* layer;
  /// The step's table, as a FlatBuffer of its own.
  std::vector<uint8_t> table;
  Dim scratch_bytes;
};

}  // namespace nnplay::converter
