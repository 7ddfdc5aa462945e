// The layers that generated C can run, and what lowering may choose for them.
#pragma once

#include "converter/codegen/step_writer.h"
#include "converter/graph/error.h"
#include "converter/lower/lower.h"
#include "nnplay/converter.hpp"

namespace nnplay::converter::codegen {

#define NNP_LAYER_STEPS(X)

inline Target generated_target(Optimize /*goal*/) { return Target::plain(); }

/// A Gather from narrow panels.
inline void write_narrow_lookup(StepWriter& /*writer*/) {
  refuse("generated C cannot look up narrow weights; leave out --weights");
}

}  // namespace nnplay::converter::codegen
