// Transposes of 1- and 2-byte elements, for copy.cpp.
#pragma once

#include "kernels/copy.h"

namespace nnplay::NNP_ISA {

/// Returns whether a vector kernel fits a block whose columns are contiguous in x, and rows in y.
bool try_small_transpose(const nnp_copy_block& block, const void* x, void* y);

}  // namespace nnplay::NNP_ISA
