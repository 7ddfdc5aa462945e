// The steps whose C is built around the portable kernels, and what lowering may choose for them.
#pragma once

#include "converter/backend/lower/lower.h"
#include "nnplay/converter.hpp"

// clang-format off
#define NNP_LAYER_STEPS(X) \
  X(PackMatrix) X(MatMul) X(Conv) X(Pool) X(IntegerLayer) X(Softmax) X(Norm) X(Recurrent) \
  X(Attention) X(Fft) X(Resample)
// clang-format on

namespace nnplay::converter::codegen {

/// Winograd's filters would swell the flash and a fused block the code, whatever is optimised for.
inline Target generated_target(Optimize /*optimize*/) { return Target::plain(); }

class StepWriter;

/// A Gather from a table that is packed as narrow weights: see src/steps/index/narrow_lookup.h.
void write_narrow_lookup(StepWriter& writer);

}  // namespace nnplay::converter::codegen
