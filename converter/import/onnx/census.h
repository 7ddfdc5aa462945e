// How large a model is with its functions inlined, found without inlining them.
#pragma once

#include <cstdint>

#include "converter/import/onnx/model.h"

namespace nnplay::converter {

/// Of subgraphs and function calls together. It bounds every recursion over them.
inline constexpr int kDeepestNesting = 64;

/// Refuses nesting past that.
void check_nesting(int depth);

/// Refuses recursive functions, and calls that nest too deep or multiply past the limit on nodes.
/// Returns the bytes of the tensors that the model holds.
int64_t take_census(const OnnxModel& model);

}  // namespace nnplay::converter
