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
/// Returns the bytes of the tensors that the nodes hold.
int64_t take_census(const std::vector<Node*>& nodes, const FunctionLibrary& functions);

}  // namespace nnplay::converter
